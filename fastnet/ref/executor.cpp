#include "fastnet/ref/executor.h"

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

int64_t offset_of(const Program& program, const Tensor& tensor) {
  return program.params.params()[tensor.param].offset;
}

// Makes room for the tensors that are new, and fills those that are weights.
std::vector<View> views(const Program& program, const std::vector<Value>& values,
                        std::span<const double> weights, Step& step) {
  std::vector<View> result;
  for (const Value value : values) {
    const Tensor& tensor = program[value];
    std::vector<double>& data = step.tensors[value.id];
    data.resize(tensor.size());
    if (tensor.home == Tensor::Home::weights) {
      std::ranges::copy(weights.subspan(offset_of(program, tensor), data.size()), data.begin());
    }
    result.push_back({data, tensor.rows, tensor.shape, tensor.element});
  }
  return result;
}

void sum_scores(const Program& program, int count, Step& step) {
  for (size_t c = 0; c < program.costs.size(); ++c) {
    const std::vector<double>& scores = step[program.costs[c].scores];
    std::array<double, 4> sum{};
    for (size_t i = 0; i < scores.size(); ++i) sum[i % sum.size()] += scores[i];
    step.report.scores[c] = {static_cast<float>(sum[0]), static_cast<float>(sum[1]),
                             static_cast<float>(sum[2]), static_cast<float>(sum[3])};
    if (count > 0) step.loss += program.costs[c].cost.coefficient * sum[0] / count;
  }
}

void flatten_gradient(const Program& program, Step& step) {
  step.gradient.resize(program.params.size());
  for (size_t id = 0; id < program.tensors.size(); ++id) {
    const Tensor& tensor = program.tensors[id];
    if (tensor.home != Tensor::Home::gradient) continue;
    std::ranges::copy(step.tensors[id], step.gradient.begin() + offset_of(program, tensor));
  }
  // Observed state adds nothing to the norm, unless it is not finite.
  double squared_norm = 0;
  for (int64_t i = 0; i < program.params.size(); ++i) {
    const double g = step.gradient[i];
    squared_norm += (i < program.params.trained_size() ? g : 0) * g;
  }
  step.report.squared_norm = static_cast<float>(squared_norm);
}

}  // namespace

Step run(const Program& program, std::span<const double> weights, const Batch& batch,
         const Normalization& normalization, const Rounding& rounding) {
  if (std::ssize(weights) != program.params.size()) throw Error("the weights do not fit");
  if (std::ssize(batch.samples) > program.batch_size) throw Error("the batch is too large");
  std::vector<Sample> samples(program.batch_size);
  std::ranges::copy(batch.samples, samples.begin());

  Step step;
  step.tensors.resize(program.tensors.size());
  for (const Op& op : program.ops) {
    const Call call{views(program, op.inputs, weights, step),
                    views(program, op.outputs, weights, step), batch, samples, normalization};
    std::visit([&](const auto& kind) { compute(kind, call); }, op.kind);
    for (const View& y : call.out) {
      if (!rounding || y.element != Tensor::Element::real) continue;
      std::ranges::transform(y.values, y.values.begin(), rounding);
    }
  }
  sum_scores(program, static_cast<int>(batch.samples.size()), step);
  if (program.mode == Mode::train) flatten_gradient(program, step);
  return step;
}

}  // namespace fastnet::ref
