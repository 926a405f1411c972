#include "fastnet/data/balanced_sampler.h"

#include <algorithm>

#include "fastnet/core/random.h"

namespace fastnet::data {

BalancedSampler::BalancedSampler(const Split& split, uint64_t seed)
    : classes_(std::ranges::max(split.labels) + 1), size_(split.size) {
  Random random(mix(seed, "balanced"));
  for (uint32_t id = 0; id < split.size; ++id) {
    std::vector<uint32_t>& members = classes_[split.label(id)];
    members.push_back(id);
    std::swap(members.back(), members[random.below(members.size())]);
  }
  std::erase(classes_, std::vector<uint32_t>{});
}

uint32_t BalancedSampler::operator()(int64_t epoch, uint32_t id) const {
  const uint64_t draw = static_cast<uint64_t>(epoch) * size_ + id;
  const std::vector<uint32_t>& members = classes_[draw % classes_.size()];
  return members[draw / classes_.size() % members.size()];
}

}  // namespace fastnet::data
