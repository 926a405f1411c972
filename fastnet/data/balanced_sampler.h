#pragma once

#include <cstdint>
#include <vector>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

// Gives each class the same share of an epoch. A class goes through its samples in turn, across
// epochs, so a small one is repeated and a large one loses none.
class BalancedSampler {
 public:
  BalancedSampler(const Split& split, uint64_t seed);

  // The sample that takes the place of sample `id` in this epoch.
  uint32_t operator()(int64_t epoch, uint32_t id) const;

 private:
  std::vector<std::vector<uint32_t>> classes_;  // the shuffled samples of each that has any
  uint64_t size_;
};

}  // namespace fastnet::data
