#pragma once

namespace fastnet {

struct Start {
  Plan plan;
  Progress progress;
  std::vector<float> weights;
  checkpoint::Tensors state;
  bool resumed = false;

  operator training::Start() const { return {plan, progress, weights, state, resumed}; }
  static Start from(training::Start start) {
    return {std::move(start.spec), std::move(start.progress), std::move(start.weights),
            std::move(start.state), start.resumed};
  }
};

inline Start start_afresh(const TrainOptions& options) {
  return Start::from(training::start_afresh(options));
}
inline Start start_from(checkpoint::Loaded loaded, const TrainOptions& options) {
  return Start::from(training::start_from(std::move(loaded), options));
}
inline void restore(Parameters& parameters, const ParamLayout& layout, Start& start) {
  training::Start copy = start;
  training::restore(parameters, layout, copy);
  start.weights.clear();
  start.state.clear();
}

}  // namespace fastnet
