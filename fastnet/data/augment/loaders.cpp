#include "fastnet/data/augment/loaders.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "fastnet/core/pixel_formulas.h"
#include "fastnet/data/augment/draw.h"
#include "fastnet/data/augment/kernels.h"

namespace fastnet::data {
namespace {

// Its kernels and the step that reads their results share the main queue, so one buffer serves
// every batch.
class Decorator : public DataLoader {
 public:
  void announce(int64_t epoch, std::span<const uint32_t> ids) final {
    source_->announce(epoch, ids);
  }
  std::span<const Skipped> skipped() const final { return source_->skipped(); }
  double waited_seconds() const final { return source_->waited_seconds(); }
  bool resident() const final { return source_->resident(); }
  std::string method() const final { return source_->method(); }

 protected:
  Decorator(std::unique_ptr<DataLoader> source, Shape shape, Device& device,
            const LoaderOptions& options)
      : source_(std::move(source)),
        shape_(shape),
        out_(device.allocate(options.batch_size * shape.size())),
        kernels_(make_image_kernels(device, options.batch_size, options.threads)) {}

  // The same batch, but that the image of row n, already cropped, is the nth of `pixels`.
  Batch redirect(Batch batch, const Buffer& pixels, Shape shape, bool mirrored) {
    samples_.assign(batch.samples.begin(), batch.samples.end());
    for (uint32_t n = 0; n < samples_.size(); ++n) {
      Sample& sample = samples_[n];
      sample.image = n;
      sample.top = sample.left = 0;
      if (mirrored) sample.mirror = 0;
    }
    batch.pixels = pixels.as<uint8_t>();
    batch.stored = shape;
    batch.samples = samples_;
    return batch;
  }

  std::unique_ptr<DataLoader> source_;
  Shape shape_;  // of the source's crops
  Buffer out_;
  std::unique_ptr<augment::ImageKernels> kernels_;

 private:
  std::vector<Sample> samples_;
};

// The pixels that the network sees as zeros, which is what torchvision erases to.
Buffer mean_pixels(const Preprocessing& preprocessing, Device& device) {
  std::vector<uint8_t> levels(preprocessing.input.size());
  std::ranges::transform(preprocessing.normalization.mean, levels.begin(),
                         [](float mean) { return augment::to_level(std::rint(mean)); });
  Buffer buffer = device.allocate(levels.size());
  device.main_queue().copy(buffer.data(), levels.data(), levels.size());
  device.main_queue().synchronize();
  return buffer;
}

class AugmentingLoader final : public Decorator {
 public:
  AugmentingLoader(std::unique_ptr<DataLoader> source, const Preprocessing& preprocessing,
                   Device& device, const LoaderOptions& options)
      : Decorator(std::move(source), preprocessing.input, device, options),
        augmentation_(preprocessing.augmentation),
        scratch_(device.allocate(out_.bytes())),
        fill_(mean_pixels(preprocessing, device)) {}

  Batch fetch(int64_t epoch, std::span<const uint32_t> ids) override {
    Batch batch = source_->fetch(epoch, ids);
    if (batch.samples.empty()) return batch;
    transform(batch);
    if (!augmentation_.mixes()) return redirect(batch, out_, shape_, /*mirrored=*/true);

    // An epoch has each sample in one batch, so the first sample names the batch.
    const uint64_t key = mix(mix(batch.key, "mix"), uint64_t{batch.samples[0].id});
    const augment::Mix drawn = draw_mix(augmentation_, shape_, key);
    kernels_->mix(drawn, out_.as<uint8_t>(), static_cast<int>(batch.samples.size()), shape_,
                  scratch_.as<uint8_t>());
    batch.mixed_in = drawn.share(shape_);
    return redirect(batch, scratch_, shape_, /*mirrored=*/true);
  }

 private:
  void transform(const Batch& batch) {
    const uint64_t key = mix(batch.key, "transform");
    transforms_.clear();
    for (const Sample& sample : batch.samples) {
      augment::Transform& transform = transforms_.emplace_back(
          draw_transform(augmentation_, shape_, mix(key, uint64_t{sample.id})));
      transform.image = sample.image;
      transform.top = sample.top;
      transform.left = sample.left;
      transform.mirror = sample.mirror != 0;
    }
    kernels_->transform(transforms_, {batch.pixels, batch.stored, shape_, fill_.as<uint8_t>(),
                                      out_.as<uint8_t>(), scratch_.as<uint8_t>()});
  }

  Augmentation augmentation_;
  Buffer scratch_;
  Buffer fill_;
  std::vector<augment::Transform> transforms_;
};

class ScalingLoader final : public Decorator {
 public:
  ScalingLoader(std::unique_ptr<DataLoader> source, Shape full,
                std::function<Shape(int64_t)> shape_in, Device& device,
                const LoaderOptions& options)
      : Decorator(std::move(source), full, device, options), shape_in_(std::move(shape_in)) {}

  Batch fetch(int64_t epoch, std::span<const uint32_t> ids) override {
    const Batch batch = source_->fetch(epoch, ids);
    const Shape shape = shape_in_(epoch);
    if (shape == shape_) return batch;
    std::vector<augment::Resampling> images;
    for (const Sample& sample : batch.samples) {
      images.push_back({batch.pixels + sample.image * batch.stored.size(),
                        batch.stored,
                        {{sample.top, shape_.height, shape.height, 0},
                         {sample.left, shape_.width, shape.width, 0}},
                        out_.as<uint8_t>() + images.size() * shape.size()});
    }
    kernels_->resample(images, shape);
    return redirect(batch, out_, shape, /*mirrored=*/false);
  }

 private:
  std::function<Shape(int64_t)> shape_in_;
};

}  // namespace

std::unique_ptr<DataLoader> make_augmenting_loader(std::unique_ptr<DataLoader> source,
                                                   const Preprocessing& preprocessing,
                                                   Device& device, const LoaderOptions& options) {
  return std::make_unique<AugmentingLoader>(std::move(source), preprocessing, device, options);
}

std::unique_ptr<DataLoader> make_scaling_loader(std::unique_ptr<DataLoader> source, Shape full,
                                                std::function<Shape(int64_t epoch)> shape_in,
                                                Device& device, const LoaderOptions& options) {
  return std::make_unique<ScalingLoader>(std::move(source), full, std::move(shape_in), device,
                                         options);
}

}  // namespace fastnet::data
