#include "fastnet/cuda/runtime/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "fastnet/core/error.h"
#include "fastnet/core/portable.h"

namespace fastnet::cuda {
namespace {

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

cudaEvent_t handle_of(Event& event) { return dynamic_cast<GpuEvent&>(event).get(); }

}  // namespace

bool GpuEvent::ready() {
  FASTNET_CUDA(cudaSetDevice(gpu_));
  const cudaError_t status = cudaEventQuery(get());
  if (status == cudaErrorNotReady) return false;
  check(status, "work on the GPU");
  return true;
}

void GpuEvent::synchronize() {
  FASTNET_CUDA(cudaSetDevice(gpu_));
  check(cudaEventSynchronize(get()), "work on the GPU");
}

cudaStream_t GpuQueue::stream() const {
  FASTNET_CUDA(cudaSetDevice(gpu_));
  return stream_.get();
}

void GpuQueue::copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) FASTNET_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
}

void GpuQueue::zero(void* data, size_t bytes) {
  if (bytes > 0) FASTNET_CUDA(cudaMemsetAsync(data, 0, bytes, stream()));
}

void GpuQueue::record(Event& event) { FASTNET_CUDA(cudaEventRecord(handle_of(event), stream())); }

void GpuQueue::wait(Event& event) { FASTNET_CUDA(cudaStreamWaitEvent(stream(), handle_of(event))); }

void GpuQueue::synchronize() { check(cudaStreamSynchronize(stream()), "work on the GPU"); }

GpuDevice::GpuDevice(int gpu) : gpu_(gpu) {
  FASTNET_CUDA(cudaSetDevice(gpu));
  FASTNET_CUDA(cudaGetDeviceProperties(&properties_, gpu));
  main_queue_ = std::make_unique<GpuQueue>(gpu, Priority::high);
  setup_queue_ = std::make_unique<GpuQueue>(gpu, Priority::low);
}

std::string GpuDevice::description() const {
  return fmt::format("GPU {} ({})", gpu_, properties_.name);
}

Buffer GpuDevice::allocate(size_t bytes) { return allocate_block(bytes, bytes); }

Buffer GpuDevice::allocate_block(size_t bytes, size_t block_bytes) {
  if (bytes == 0) return {};
  FASTNET_CUDA(cudaSetDevice(gpu_));
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, block_bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Error(fmt::format(
        "cannot allocate {:.0f} MiB on {}, which has {:.0f} MiB free; lower --batch-size or put "
        "fewer ranks on this GPU",
        mebibytes(block_bytes), description(), mebibytes(free_bytes())));
  }
  check(status, "cudaMalloc");
  {
    const std::scoped_lock lock(mutex_);
    held_bytes_ += block_bytes;
    peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  }
  Buffer buffer(data, bytes, [this, block_bytes](void* block) {
    cudaSetDevice(gpu_);
    cudaFree(block);
    const std::scoped_lock lock(mutex_);
    held_bytes_ -= block_bytes;
  });
  setup_queue_->zero(data, bytes);
  setup_queue_->synchronize();
  return buffer;
}

Buffer GpuDevice::allocate_pinned(size_t bytes) {
  if (bytes == 0) return {};
  FASTNET_CUDA(cudaSetDevice(gpu_));
  void* data = nullptr;
  check(cudaMallocHost(&data, bytes),
        fmt::format("pinning {:.0f} MiB of host memory", mebibytes(bytes)).c_str());
  std::memset(data, 0, bytes);
  return {data, bytes, [](void* block) { cudaFreeHost(block); }};
}

SharedBuffer GpuDevice::allocate_shared(size_t bytes) {
  // CUDA shares whole 2 MiB blocks; owning them keeps our other buffers private.
  Buffer buffer = allocate_block(bytes, round_up(bytes, size_t{2} << 20));
  cudaIpcMemHandle_t handle{};
  FASTNET_CUDA(cudaIpcGetMemHandle(&handle, buffer.data()));
  return {std::move(buffer), std::bit_cast<MemoryHandle>(handle)};
}

Buffer GpuDevice::map(const MemoryHandle& handle, size_t bytes) {
  FASTNET_CUDA(cudaSetDevice(gpu_));
  void* data = nullptr;
  check(cudaIpcOpenMemHandle(&data, std::bit_cast<cudaIpcMemHandle_t>(handle),
                             cudaIpcMemLazyEnablePeerAccess),
        "cudaIpcOpenMemHandle");
  return {data, bytes, [](void* block) { cudaIpcCloseMemHandle(block); }};
}

size_t GpuDevice::free_bytes() const {
  FASTNET_CUDA(cudaSetDevice(gpu_));
  size_t free = 0;
  size_t total = 0;
  FASTNET_CUDA(cudaMemGetInfo(&free, &total));
  return free;
}

size_t GpuDevice::peak_bytes() const {
  const std::scoped_lock lock(mutex_);
  return peak_bytes_;
}

std::unique_ptr<Queue> GpuDevice::make_queue() {
  FASTNET_CUDA(cudaSetDevice(gpu_));
  return std::make_unique<GpuQueue>(gpu_, Priority::low);
}

std::unique_ptr<Event> GpuDevice::make_event() {
  FASTNET_CUDA(cudaSetDevice(gpu_));
  return std::make_unique<GpuEvent>(gpu_);
}

Buffer GpuDevice::upload(const void* data, size_t bytes) {
  Buffer buffer = allocate(bytes);
  setup_queue_->copy(buffer.data(), data, bytes);
  setup_queue_->synchronize();
  return buffer;
}

}  // namespace fastnet::cuda
