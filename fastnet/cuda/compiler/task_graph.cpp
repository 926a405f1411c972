#include "fastnet/cuda/compiler/task_graph.h"

namespace fastnet::cuda {

TaskGraph::TaskGraph(std::vector<Task> tasks) : tasks_(std::move(tasks)) {
  for (size_t i = 0; i < tasks_.size(); ++i) {
    for (const Value y : tasks_[i].writes) writers_[y.id] = i;
    for (const Value x : tasks_[i].reads) readers_.emplace(x.id, i);
  }
}

const Task* TaskGraph::writer(Value value) const {
  const auto found = writers_.find(value.id);
  return found == writers_.end() ? nullptr : &tasks_[found->second];
}

std::vector<const Task*> TaskGraph::readers(Value value) const {
  std::vector<const Task*> result;
  for (auto [at, end] = readers_.equal_range(value.id); at != end; ++at) {
    result.push_back(&tasks_[at->second]);
  }
  return result;
}

const Task* TaskGraph::only_reader(Value value) const {
  return readers_.count(value.id) == 1 ? &tasks_[readers_.find(value.id)->second] : nullptr;
}

}  // namespace fastnet::cuda
