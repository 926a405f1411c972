#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fastnet/data/data_loader.h"
#include "fastnet/eval/metrics.h"
#include "fastnet/graph/backend.h"
#include "fastnet/net/network.h"

namespace fastnet::evaluation {

// Runs a network in test mode over a split, each sample once.
class Evaluator {
 public:
  // `compile.weights` is read whenever a test runs. The split must outlive the evaluator.
  // The outputs of the layers in `keep` are there for each_batch().
  Evaluator(const Network& network, Backend& backend, CompileOptions compile,
            const data::Split& split, const Preprocessing& preprocessing,
            const data::LoaderOptions& loading, const std::vector<std::string>& keep = {});

  // Turns to other images, and keeps the compiled program.
  void set_split(const data::Split& split);

  // Gives nothing if `go_on`, which is asked before each batch, says no. `observe` is told of each
  // sample's prediction. Only then does a classifier fill Metrics::predictions(), which is slower.
  using Observer = std::function<void(const Prediction&)>;
  std::optional<Metrics> score(const std::function<bool()>& go_on, const Observer& observe = {});
  // Each sample's probabilities, or a regression's numbers; an empty row for a skipped image.
  std::vector<std::vector<float>> probabilities();
  // Calls `take` with each batch's samples, and a row for each of them that joins the outputs of
  // the kept layers, each flattened channel first.
  void each_batch(const std::function<void(std::span<const Sample>, std::span<const float>)>& take);

  // The images that the latest pass could not decode.
  const std::vector<data::Skipped>& skipped() const { return skipped_; }

 private:
  int64_t batches() const;
  std::vector<uint32_t> ids(int64_t batch) const;
  // A pass is one view of one batch.
  Batch start(int64_t pass);
  void score_views(int64_t batch, Metrics& scores, const Observer& observe);
  std::vector<float> read_predictions();

  Device* device_;
  std::optional<nn::Head> head_;  // unset if the network predicts nothing
  Preprocessing preprocessing_;
  data::LoaderOptions loading_;
  Program program_;
  Metrics no_scores_;
  int64_t samples_ = 0;
  int views_;
  int accuracy_cost_;
  size_t kept_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<data::DataLoader> loader_;
  std::vector<data::Skipped> skipped_;
};

}  // namespace fastnet::evaluation
