// Augmentation on the GPU: one kernel for all that happens to single images, and one that mixes.

#include <algorithm>
#include <cstring>
#include <vector>

#include "fastnet/core/batch.h"
#include "fastnet/core/image_transformer.h"
#include "fastnet/cuda/io/resample.h"
#include "fastnet/cuda/runtime/device.h"

namespace fastnet::cuda {
namespace {

constexpr int kSmallBlock = 256;
constexpr int kLargeBlock = 1024;

struct Block {
  template <class Body>
  __device__ void each(int count, Body body) const {
    for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
    __syncthreads();
  }
  __device__ void increment(uint32_t& bin) const { atomicAdd(&bin, 1); }
};

// A block per image, so that a barrier is all that one op needs before the next.
__global__ void __launch_bounds__(kLargeBlock)
    transform_images(const augment::Transform* transforms, augment::TransformBatch batch) {
  __shared__ uint32_t bins[augment::kLevels];
  augment::ImageTransformer<Block>({}, batch, blockIdx.x, bins).run(transforms[blockIdx.x]);
}

__global__ void mix_images(augment::Mix mix, const uint8_t* images, Shape shape, uint8_t* out) {
  const int64_t own = blockIdx.x * shape.size();
  const int64_t other = augment::previous_row(blockIdx.x, gridDim.x) * shape.size();
  for (int i = blockIdx.y * blockDim.x + threadIdx.x; i < shape.positions();
       i += gridDim.y * blockDim.x) {
    for (int at = i * shape.channels; at < (i + 1) * shape.channels; ++at) {
      out[own + at] = augment::mixed(mix, i / shape.width, i % shape.width, images[own + at],
                                     images[other + at]);
    }
  }
}

class GpuImageKernels final : public augment::ImageKernels {
 public:
  GpuImageKernels(GpuDevice& device, int batch_size)
      : queue_(device.main_queue()),
        list_(device.allocate(batch_size *
                              std::max(sizeof(augment::Transform), sizeof(ResampleTask)))) {
    for (int i = 0; i < kSlots; ++i) {
      slots_.push_back({device.allocate_pinned(list_.bytes()), device.make_event()});
    }
  }
  ~GpuImageKernels() override { cudaDeviceSynchronize(); }  // a copy may still read a slot

  void resample(std::span<const augment::Resampling> images, Shape shape) override {
    if (images.empty()) return;
    std::vector<ResampleTask> tasks;
    for (const auto& [pixels, source, cut, out] : images) {
      tasks.push_back({pixels, source.index(0, 1, 0), cut, out, source.channels});
    }
    launch_resample(upload<ResampleTask>(tasks), tasks.size(), shape, queue_.stream());
  }

  void transform(std::span<const augment::Transform> images,
                 const augment::TransformBatch& batch) override {
    if (images.empty()) return;
    const int threads = batch.shape.positions() > 4 * kLargeBlock ? kLargeBlock : kSmallBlock;
    const augment::Transform* transforms = upload(images);
    transform_images<<<images.size(), threads, 0, queue_.stream()>>>(transforms, batch);
    check(cudaGetLastError(), "augmenting images");
  }

  void mix(const augment::Mix& mix, const uint8_t* images, int count, Shape shape,
           uint8_t* out) override {
    if (count == 0) return;
    const dim3 blocks(count, std::min<int64_t>(64, ceil_div<int64_t>(shape.positions(), 1024)));
    mix_images<<<blocks, kSmallBlock, 0, queue_.stream()>>>(mix, images, shape, out);
    check(cudaGetLastError(), "mixing images");
  }

 private:
  // More than the steps that the host queues ahead, so that it never waits here.
  static constexpr int kSlots = 6;

  struct Slot {
    Buffer pinned;
    std::unique_ptr<Event> copied;
  };

  template <class T>
  const T* upload(std::span<const T> list) {
    const Slot& slot = slots_[uploads_++ % kSlots];
    slot.copied->synchronize();
    std::memcpy(slot.pinned.data(), list.data(), list.size_bytes());
    queue_.copy(list_.data(), slot.pinned.data(), list.size_bytes());
    queue_.record(*slot.copied);
    return list_.as<T>();
  }

  GpuQueue& queue_;
  Buffer list_;
  std::vector<Slot> slots_;
  size_t uploads_ = 0;
};

}  // namespace

std::unique_ptr<augment::ImageKernels> GpuDevice::make_image_kernels(int batch_size) {
  return std::make_unique<GpuImageKernels>(*this, batch_size);
}

}  // namespace fastnet::cuda
