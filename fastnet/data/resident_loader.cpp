#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "fastnet/core/random.h"
#include "fastnet/data/loaders.h"
#include "fastnet/data/parallel.h"
#include "fastnet/data/views.h"

namespace fastnet::data {
namespace {

class ResidentLoader final : public DataLoader {
 public:
  ResidentLoader(const Split& split, Preprocessing plan, Shape stored, Device& device,
                 const LoaderOptions& options)
      : split_(split),
        plan_(std::move(plan)),
        stored_(stored),
        options_(options),
        pixels_(device.allocate(split.images->size() * stored.size())) {
    upload(device.main_queue());
  }

  void announce(int64_t /*epoch*/, std::span<const uint32_t> /*ids*/) override {}

  Batch fetch(int64_t epoch, std::span<const uint32_t> ids) override {
    check_request(split_, options_.batch_size, ids);
    samples_.clear();
    skipped_.clear();
    for (const uint32_t id : ids) {
      if (const auto damage = damaged_.find(split_.image(id)); damage != damaged_.end()) {
        skipped_.push_back({id, damage->second});
        continue;
      }
      const View view = choose_view(plan_, options_, epoch, id);
      const int shift = test_margin(plan_) + view.shift;
      samples_.push_back({id, split_.image(id), split_.label(id),
                          static_cast<uint16_t>(view.top + shift),
                          static_cast<uint16_t>(view.left + shift), view.mirror});
    }
    return {pixels_.as<uint8_t>(), stored_, samples_,
            mix(options_.seed, static_cast<uint64_t>(epoch))};
  }

  std::span<const Skipped> skipped() const override { return skipped_; }
  double waited_seconds() const override { return 0; }
  bool resident() const override { return true; }
  std::string method() const override { return "kept on the device"; }

 private:
  // In pieces, so that the host never holds a second copy of the whole set.
  void upload(Queue& queue) {
    constexpr size_t kPieceBytes = size_t{64} << 20;
    const size_t images = split_.images->size();
    const auto image_bytes = static_cast<size_t>(stored_.size());
    const size_t piece = std::clamp<size_t>(kPieceBytes / image_bytes, 1, images);
    std::vector<uint8_t> host(piece * image_bytes);
    for (size_t first = 0; first < images; first += piece) {
      const size_t count = std::min(piece, images - first);
      parallel_for(count, options_.threads, [&](size_t begin, size_t end) {
        Image scratch;
        for (size_t i = begin; i < end; ++i) render(first + i, scratch, &host[i * image_bytes]);
      });
      queue.copy(pixels_.data() + first * image_bytes, host.data(), count * image_bytes);
      queue.synchronize();
    }
  }

  void render(size_t image, Image& scratch, uint8_t* out) {
    try {
      render_frame(*split_.images, image, plan_, scratch, out);
    } catch (const DamagedImage& error) {
      const std::lock_guard lock(damaged_mutex_);
      damaged_.emplace(image, error.what());
    }
  }

  const Split& split_;
  Preprocessing plan_;
  Shape stored_;
  LoaderOptions options_;
  Buffer pixels_;
  std::mutex damaged_mutex_;
  std::unordered_map<size_t, std::string> damaged_;
  std::vector<Sample> samples_;
  std::vector<Skipped> skipped_;
};

}  // namespace

std::unique_ptr<DataLoader> make_resident_loader(const Split& split,
                                                 const Preprocessing& preprocessing, Shape stored,
                                                 Device& device, const LoaderOptions& options) {
  return std::make_unique<ResidentLoader>(split, preprocessing, stored, device, options);
}

}  // namespace fastnet::data
