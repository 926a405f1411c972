#include "fastnet/data/augment/kernels.h"

#include <array>

#include "fastnet/core/batch.h"
#include "fastnet/core/device_readers.h"
#include "fastnet/core/image_transformer.h"
#include "fastnet/data/parallel.h"
#include "fastnet/data/resample.h"

namespace fastnet::data {
namespace {

struct OneThread {
  template <class Body>
  static void each(int count, Body body) {
    for (int i = 0; i < count; ++i) body(i);
  }
  static void increment(uint32_t& bin) { ++bin; }
};

class HostKernels final : public augment::ImageKernels {
 public:
  HostKernels(Device& device, int threads) : queue_(device.main_queue()), threads_(threads) {}

  void resample(std::span<const augment::Resampling> images, Shape shape) override {
    each_image(images.size(), [&](size_t n) {
      data::resample({images[n].pixels, images[n].shape}, images[n].cut, shape, images[n].out);
    });
  }

  void transform(std::span<const augment::Transform> images,
                 const augment::TransformBatch& batch) override {
    each_image(images.size(), [&](size_t n) {
      std::array<uint32_t, augment::kLevels> bins{};
      augment::ImageTransformer<OneThread>({}, batch, static_cast<int64_t>(n), bins.data())
          .run(images[n]);
    });
  }

  void mix(const augment::Mix& mix, const uint8_t* images, int count, Shape shape,
           uint8_t* out) override {
    each_image(count, [&](size_t n) {
      const uint8_t* own = images + n * shape.size();
      const uint8_t* other =
          images + augment::previous_row(static_cast<int64_t>(n), count) * shape.size();
      uint8_t* to = out + n * shape.size();
      for (int row = 0; row < shape.height; ++row) {
        for (int column = 0; column < shape.width; ++column) {
          for (int c = 0; c < shape.channels; ++c) {
            *to++ = augment::mixed(mix, row, column, *own++, *other++);
          }
        }
      }
    });
  }

 private:
  template <class Body>
  void each_image(size_t count, Body body) {
    queue_.synchronize();  // so that this work takes its turn in the queue
    parallel_for(count, threads_, [&](size_t begin, size_t end) {
      for (size_t n = begin; n < end; ++n) body(n);
    });
  }

  Queue& queue_;
  int threads_;
};

}  // namespace

std::unique_ptr<augment::ImageKernels> make_image_kernels(Device& device, int batch_size,
                                                          int threads) {
  auto* readers = dynamic_cast<DeviceReaders*>(&device);
  if (auto own = readers != nullptr ? readers->make_image_kernels(batch_size) : nullptr) return own;
  return std::make_unique<HostKernels>(device, threads);
}

}  // namespace fastnet::data
