#pragma once

#include <mutex>

#include "fastnet/core/device.h"
#include "fastnet/core/device_readers.h"
#include "fastnet/cuda/runtime/handles.h"

namespace fastnet::cuda {

class GpuEvent final : public Event {
 public:
  explicit GpuEvent(int gpu) : gpu_(gpu), event_(make_event()) {}

  bool ready() override;
  void synchronize() override;
  cudaEvent_t get() const { return event_.get(); }

 private:
  int gpu_;
  OwnedEvent event_;
};

class GpuQueue final : public Queue {
 public:
  GpuQueue(int gpu, Priority priority) : gpu_(gpu), stream_(make_stream(priority)) {}

  void copy(void* to, const void* from, size_t bytes) override;
  void zero(void* data, size_t bytes) override;
  void record(Event& event) override;
  void wait(Event& event) override;
  void synchronize() override;

  // Also makes the stream's GPU current, since any thread may be calling.
  cudaStream_t stream() const;

 private:
  int gpu_;
  OwnedStream stream_;
};

class GpuDevice final : public Device, public DeviceReaders {
 public:
  explicit GpuDevice(int gpu);

  bool is_gpu() const override { return true; }
  std::string description() const override;

  Buffer allocate(size_t bytes) override;
  Buffer allocate_pinned(size_t bytes) override;
  SharedBuffer allocate_shared(size_t bytes) override;
  Buffer map(const MemoryHandle& handle, size_t bytes) override;

  size_t free_bytes() const override;
  size_t peak_bytes() const override;

  GpuQueue& main_queue() override { return *main_queue_; }
  std::unique_ptr<Queue> make_queue() override;
  std::unique_ptr<Event> make_event() override;

  std::unique_ptr<JpegDecoder> make_jpeg_decoder(bool even_if_slow) override;
  std::unique_ptr<DirectFile> open_direct(const std::string& path, bool even_if_slow) override;
  std::unique_ptr<augment::ImageKernels> make_image_kernels(int batch_size) override;

  int index() const { return gpu_; }
  const cudaDeviceProp& properties() const { return properties_; }
  // A copy of host memory on this GPU. Blocks.
  Buffer upload(const void* data, size_t bytes);

 private:
  Buffer allocate_block(size_t bytes, size_t block_bytes);

  int gpu_;
  cudaDeviceProp properties_{};
  std::unique_ptr<GpuQueue> main_queue_;
  std::unique_ptr<GpuQueue> setup_queue_;  // fills new memory without waiting for a step

  mutable std::mutex mutex_;
  size_t held_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace fastnet::cuda
