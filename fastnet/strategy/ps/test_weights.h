#pragma once

#include <memory>

#include "fastnet/strategy/strategy.h"

namespace fastnet::training {

// The whole working copy that tests read on rank 0, where masters hold the weights in shards.
class TestWeights {
 public:
  explicit TestWeights(const StrategySetup& setup) : setup_(setup) {}

  const void* allocate();  // only a run that tests needs the memory
  void refresh();

 private:
  StrategySetup setup_;
  Buffer joined_;   // if there are several shards
  Buffer working_;  // unless it would be fp32
  std::unique_ptr<Updater> publisher_;
};

}  // namespace fastnet::training
