#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fastnet/data/feeder.h"
#include "fastnet/graph/backend.h"
#include "fastnet/net/network.h"
#include "fastnet/train/scores.h"

namespace fastnet {

// Runs a network in test mode over a split, each sample once.
class Tester {
 public:
  // `compile.weights` is read whenever a test runs. The split must outlive the tester.
  Tester(const Network& network, Backend& backend, CompileOptions compile, const data::Split& split,
         const Preprocessing& preprocessing, const data::FeederOptions& feeding);

  // Gives nothing if `go_on`, which is asked before each batch, says no.
  std::optional<Scores> score(const std::function<bool()>& go_on);
  // A row of class probabilities for each sample; an empty one for a skipped image.
  std::vector<std::vector<float>> probabilities();

  // The images that the latest pass could not decode.
  const std::vector<data::Skipped>& skipped() const { return skipped_; }

 private:
  int64_t batches() const;
  std::vector<uint32_t> ids(int64_t batch) const;
  Batch start(int64_t batch);

  Program program_;
  Scores no_scores_;
  int64_t samples_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<data::Feeder> feeder_;
  std::vector<data::Skipped> skipped_;
};

}  // namespace fastnet
