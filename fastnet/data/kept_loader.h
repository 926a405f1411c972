#pragma once

#include <mutex>
#include <unordered_map>

#include "fastnet/core/random.h"
#include "fastnet/data/loaders.h"

namespace fastnet::data {

// A loader that decodes every image at the start and keeps it on the device, so it never waits.
class KeptLoader : public DataLoader {
 public:
  void announce(int64_t /*epoch*/, std::span<const uint32_t> /*ids*/) final {}

  Batch fetch(int64_t epoch, std::span<const uint32_t> ids) final {
    check_request(split_, options_.batch_size, ids);
    skipped_.clear();
    std::vector<uint32_t> sound;
    for (const uint32_t id : ids) {
      if (const auto damage = damaged_.find(split_.image(id)); damage != damaged_.end()) {
        skipped_.push_back({id, damage->second});
      } else {
        sound.push_back(id);
      }
    }
    return make_batch(epoch, sound, mix(options_.seed, static_cast<uint64_t>(epoch)));
  }

  std::span<const Skipped> skipped() const final { return skipped_; }
  double waited_seconds() const final { return 0; }
  bool resident() const final { return true; }
  std::string method() const final { return "kept on the device"; }

 protected:
  KeptLoader(const Split& split, const LoaderOptions& options) : split_(split), options_(options) {}

  const Split& split() const { return split_; }
  const LoaderOptions& options() const { return options_; }

  // Any thread may call it, before the first fetch.
  void note_damage(size_t image, std::string reason) {
    const std::lock_guard lock(damaged_mutex_);
    damaged_.emplace(image, std::move(reason));
  }

 private:
  // None of these samples is damaged.
  virtual Batch make_batch(int64_t epoch, std::span<const uint32_t> ids, uint64_t seed) = 0;

  const Split& split_;
  LoaderOptions options_;
  std::mutex damaged_mutex_;
  std::unordered_map<size_t, std::string> damaged_;
  std::vector<Skipped> skipped_;
};

}  // namespace fastnet::data
