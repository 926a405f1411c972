// Keeps every image whole on the device, which takes each resized crop from there.

#include <algorithm>
#include <cstring>

#include "fastnet/data/augment/kernels.h"
#include "fastnet/data/kept_loader.h"
#include "fastnet/data/parallel.h"
#include "fastnet/data/views.h"

namespace fastnet::data {
namespace {

// An image as the streaming loader would decode it, or why it does not decode.
struct Decoded {
  Image scratch;
  ImageView view;
  std::string damage;

  size_t bytes() const { return view.pixels != nullptr ? view.shape.size() : 0; }
};

// Images first, first + stride, ..., in as many elements as `out` has. Gives their bytes.
size_t decode(const ImageSource& images, const Preprocessing& plan, size_t first, size_t stride,
              int threads, std::span<Decoded> out) {
  const Shape enough = detail_needed(plan, Augmentation::Crop::resized);
  parallel_for(out.size(), threads, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      try {
        out[i].view = images.read(first + i * stride, enough, out[i].scratch);
      } catch (const DamagedImage& error) {
        out[i].view = {};
        out[i].damage = error.what();
      }
    }
  });
  size_t bytes = 0;
  for (const Decoded& image : out) bytes += image.bytes();
  return bytes;
}

class ResizingLoader final : public KeptLoader {
 public:
  ResizingLoader(const Split& split, Preprocessing plan, Device& device,
                 const LoaderOptions& options)
      : KeptLoader(split, options),
        plan_(std::move(plan)),
        crops_(device.allocate(options.batch_size * plan_.input.size())),
        kernels_(make_image_kernels(device, options.batch_size, options.threads)) {}

  // `at_once` images make a piece. Gives up if the pieces come to more than `budget` bytes.
  bool upload(Device& device, size_t at_once, size_t budget) {
    const ImageSource& images = *split().images;
    std::vector<Decoded> decoded(at_once);
    std::vector<uint8_t> host;
    for (size_t first = 0; first < images.size(); first += at_once) {
      const auto piece = std::span(decoded).first(std::min(at_once, images.size() - first));
      const size_t bytes = decode(images, plan_, first, 1, options().threads, piece);
      if (bytes > budget) return false;
      budget -= bytes;
      const Buffer& buffer = pieces_.emplace_back(device.allocate(std::max<size_t>(bytes, 1)));
      host.clear();
      for (const Decoded& image : piece) {
        if (image.bytes() == 0) note_damage(images_.size(), image.damage);
        images_.push_back({buffer.as<uint8_t>() + host.size(), image.view.shape});
        host.insert(host.end(), image.view.pixels, image.view.pixels + image.bytes());
      }
      if (bytes > 0) device.main_queue().copy(buffer.data(), host.data(), bytes);
      device.main_queue().synchronize();
    }
    return true;
  }

 private:
  Batch make_batch(int64_t epoch, std::span<const uint32_t> ids, uint64_t seed) override {
    samples_.clear();
    std::vector<augment::Resampling> cuts;
    for (const uint32_t id : ids) {
      const View view = choose_view(plan_, options(), epoch, id);
      const ImageView image = images_[split().image(id)];
      const auto row = static_cast<uint32_t>(cuts.size());
      cuts.push_back({image.pixels, image.shape, cut_for(image.shape, plan_, view),
                      crops_.as<uint8_t>() + row * plan_.input.size()});
      samples_.push_back(
          {.id = id, .image = row, .label = split().label(id), .mirror = view.mirror});
    }
    kernels_->resample(cuts, plan_.input);
    return {crops_.as<uint8_t>(), plan_.input, samples_, seed};
  }

  Preprocessing plan_;
  Buffer crops_;
  std::vector<Buffer> pieces_;
  std::vector<ImageView> images_;  // in device memory
  std::unique_ptr<augment::ImageKernels> kernels_;
  std::vector<Sample> samples_;
};

}  // namespace

std::unique_ptr<DataLoader> make_resizing_loader(const Split& split,
                                                 const Preprocessing& preprocessing, size_t budget,
                                                 Device& device, const LoaderOptions& options) {
  constexpr size_t kSampledImages = 32;
  constexpr size_t kPieceBytes = size_t{64} << 20;
  const size_t count = split.images->size();
  if (budget == 0 || count == 0) return nullptr;
  // Files do not say how large they are decoded, so an even sample has to.
  std::vector<Decoded> sample(std::min(count, kSampledImages));
  const size_t sampled_bytes =
      decode(*split.images, preprocessing, 0, count / sample.size(), options.threads, sample);
  const size_t usual_bytes = std::max<size_t>(1, sampled_bytes / sample.size());
  if (usual_bytes * count > budget) return nullptr;

  auto loader = std::make_unique<ResizingLoader>(split, preprocessing, device, options);
  const size_t at_once = std::clamp<size_t>(kPieceBytes / usual_bytes, 1, count);
  if (!loader->upload(device, at_once, budget)) return nullptr;
  return loader;
}

}  // namespace fastnet::data
