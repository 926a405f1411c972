#include "fastnet/core/targets.h"

#include <cmath>

#include "fastnet/core/error.h"

namespace fastnet::nn {

std::string to_string(Task task) {
  switch (task) {
    case Task::multilabel: return "multilabel";
    case Task::regression: return "regression";
    default: return "multiclass";
  }
}

Task parse_task(const std::string& name) {
  for (const Task task : {Task::multiclass, Task::multilabel, Task::regression}) {
    if (name == to_string(task)) return task;
  }
  throw InputError("--task " + name + ": choose multiclass, multilabel or regression");
}

void Head::predict(std::span<float> row) const {
  for (size_t i = 0; i < row.size(); ++i) {
    if (kind == Kind::logits) row[i] = 1 / (1 + std::exp(-row[i]));
    if (!mean.empty()) row[i] = row[i] * std[i] + mean[i];
  }
}

}  // namespace fastnet::nn
