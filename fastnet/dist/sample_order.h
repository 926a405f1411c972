#pragma once

#include <cstdint>
#include <vector>

namespace fastnet::dist {

// Which samples each numbered batch of a run holds. Every epoch is a shuffle of its own, whose
// last batch may be short. It depends on the seed alone, so ranks need only exchange numbers.
class SampleOrder {
 public:
  SampleOrder(uint32_t samples, int64_t batch_size, uint64_t seed);

  int64_t batches_per_epoch() const;
  int64_t epoch(int64_t batch) const { return batch / batches_per_epoch(); }
  int64_t size(int64_t batch) const;
  // At most `count` of them, from the batch's `first` on.
  std::vector<uint32_t> ids(int64_t batch, int64_t first = 0, int64_t count = INT64_MAX) const;

 private:
  uint32_t shuffle(uint64_t key, uint64_t position) const;

  int64_t samples_;
  int64_t batch_size_;
  uint64_t key_;
  int half_bits_;
};

}  // namespace fastnet::dist
