#include "fastnet/eval/precision_recall.h"

namespace fastnet::evaluation {
namespace {

// Channel first, since targets and probabilities may differ in shape.
std::vector<float> read_flat(const Program& program, Executor& executor, Value output) {
  const std::vector<float> values = executor.read(output);
  std::vector<float> flat(values.size());
  to_channel_first({.rows = program[output].rows, .row = program[output].shape}, values, flat);
  return flat;
}

}  // namespace

PrecisionRecall::PrecisionRecall(const Network& network)
    : first_output_(network.probabilities_layer().empty() ? 0 : 1) {
  for (const LayerFacts& layer : network.layers()) {
    if (layer.type != "cost.dce") continue;
    layers_.insert(layers_.end(), layer.inputs.begin(), layer.inputs.end());
    costs_.push_back({layer.name});
  }
}

void PrecisionRecall::add(const Program& program, Executor& executor, int64_t samples) {
  auto output = program.outputs.begin() + first_output_;
  for (Cost& cost : costs_) {
    const int64_t length = program[*output].shape.size();
    const std::vector<float> targets = read_flat(program, executor, *output++);
    const std::vector<float> probabilities = read_flat(program, executor, *output++);
    cost.outputs.resize(length);
    for (int64_t i = 0; i < samples * length; ++i) {
      Counts& counts = cost.outputs[i % length];
      if (targets[i] > 0.5) ++counts.wanted;
      if (probabilities[i] > 0.5) ++counts.claimed;
      if (targets[i] > 0.5 && probabilities[i] > 0.5) ++counts.hits;
    }
  }
}

void PrecisionRecall::write_to(checkpoint::Record& record, const std::string& prefix) const {
  for (const Cost& cost : costs_) {
    if (cost.outputs.empty()) continue;
    std::vector<double> precision;
    std::vector<double> recall;
    for (const Counts& counts : cost.outputs) {
      precision.push_back(counts.hits / counts.claimed);  // 0 / 0 is written as null
      recall.push_back(counts.hits / counts.wanted);
    }
    const std::string name = prefix + "cost." + cost.layer;
    record.set(name + ".precision", precision).set(name + ".recall", recall);
  }
}

}  // namespace fastnet::evaluation
