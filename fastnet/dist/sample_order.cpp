#include "fastnet/dist/sample_order.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "fastnet/core/random.h"

namespace fastnet::dist {

SampleOrder::SampleOrder(uint32_t samples, int64_t batch_size, uint64_t seed)
    : samples_(samples),
      batch_size_(batch_size),
      key_(mix(seed, "sample order")),
      half_bits_(static_cast<int>(std::bit_width(samples) + 1) / 2) {}

int64_t SampleOrder::batches_per_epoch() const { return ceil_div(samples_, batch_size_); }

int64_t SampleOrder::size(int64_t batch) const {
  return std::min(batch_size_, samples_ - batch % batches_per_epoch() * batch_size_);
}

std::vector<uint32_t> SampleOrder::ids(int64_t batch, int64_t first, int64_t count) const {
  const uint64_t key = mix(key_, epoch(batch));
  const int64_t position = batch % batches_per_epoch() * batch_size_ + first;
  std::vector<uint32_t> ids(std::clamp<int64_t>(size(batch) - first, 0, count));
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = shuffle(key, position + i);
  return ids;
}

// A Feistel network permutes the numbers of 2 * half_bits_ bits without a table. Repeating it
// until the result is in range permutes the samples.
uint32_t SampleOrder::shuffle(uint64_t key, uint64_t position) const {
  constexpr uint64_t kRounds = 6;
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  do {
    uint64_t left = position >> half_bits_;
    uint64_t right = position & mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (mix(key, right * kRounds + round) & mask));
    }
    position = left << half_bits_ | right;
  } while (std::cmp_greater_equal(position, samples_));
  return static_cast<uint32_t>(position);
}

}  // namespace fastnet::dist
