#include <algorithm>

#include "fastnet/data/kept_loader.h"
#include "fastnet/data/parallel.h"
#include "fastnet/data/views.h"

namespace fastnet::data {
namespace {

class ResidentLoader final : public KeptLoader {
 public:
  ResidentLoader(const Split& split, Preprocessing plan, Shape stored, Device& device,
                 const LoaderOptions& options)
      : KeptLoader(split, options),
        plan_(std::move(plan)),
        stored_(stored),
        pixels_(device.allocate(split.images->size() * stored.size())) {
    upload(device.main_queue());
  }

 private:
  Batch make_batch(int64_t epoch, std::span<const uint32_t> ids, uint64_t seed) override {
    samples_.clear();
    for (const uint32_t id : ids) {
      const View view = choose_view(plan_, options(), epoch, id);
      const int shift = test_margin(plan_) + view.shift;
      samples_.push_back({id, split().image(id), split().label(id),
                          static_cast<uint16_t>(view.top + shift),
                          static_cast<uint16_t>(view.left + shift), view.mirror});
    }
    return {pixels_.as<uint8_t>(), stored_, samples_, seed};
  }

  // In pieces, so that the host never holds a second copy of the whole set.
  void upload(Queue& queue) {
    constexpr size_t kPieceBytes = size_t{64} << 20;
    const size_t images = split().images->size();
    const auto image_bytes = static_cast<size_t>(stored_.size());
    const size_t piece = std::clamp<size_t>(kPieceBytes / image_bytes, 1, images);
    std::vector<uint8_t> host(piece * image_bytes);
    for (size_t first = 0; first < images; first += piece) {
      const size_t count = std::min(piece, images - first);
      parallel_for(count, options().threads, [&](size_t begin, size_t end) {
        Image scratch;
        for (size_t i = begin; i < end; ++i) render(first + i, scratch, &host[i * image_bytes]);
      });
      queue.copy(pixels_.data() + first * image_bytes, host.data(), count * image_bytes);
      queue.synchronize();
    }
  }

  void render(size_t image, Image& scratch, uint8_t* out) {
    try {
      render_frame(*split().images, image, plan_, scratch, out);
    } catch (const DamagedImage& error) {
      note_damage(image, error.what());
    }
  }

  Preprocessing plan_;
  Shape stored_;
  Buffer pixels_;
  std::vector<Sample> samples_;
};

}  // namespace

std::unique_ptr<DataLoader> make_resident_loader(const Split& split,
                                                 const Preprocessing& preprocessing, Shape stored,
                                                 Device& device, const LoaderOptions& options) {
  return std::make_unique<ResidentLoader>(split, preprocessing, stored, device, options);
}

}  // namespace fastnet::data
