// Batched JPEG decoding with nvJPEG.

#include "fastnet/cuda/runtime/device.h"

#ifdef FASTNET_HAS_NVJPEG
#include <nvjpeg.h>

#include <vector>

#include "fastnet/cuda/io/resample.h"
#include "fastnet/cuda/runtime/dynamic_library.h"

namespace fastnet::cuda {
namespace {

struct Nvjpeg {
  DynamicLibrary library{"libnvjpeg.so." + std::to_string(NVJPEG_VER_MAJOR)};
  FASTNET_IMPORT(nvjpegCreateEx);
  FASTNET_IMPORT(nvjpegDestroy);
  FASTNET_IMPORT(nvjpegJpegStateCreate);
  FASTNET_IMPORT(nvjpegJpegStateDestroy);
  FASTNET_IMPORT(nvjpegDecodeBatchedInitialize);
  FASTNET_IMPORT(nvjpegDecodeBatched);
};

const Nvjpeg& nvjpeg() {
  static const Nvjpeg functions;
  return functions;
}

void destroy_jpeg_handle(nvjpegHandle_t handle) { nvjpeg().nvjpegDestroy(handle); }
void destroy_jpeg_state(nvjpegJpegState_t state) { nvjpeg().nvjpegJpegStateDestroy(state); }

class NvjpegDecoder final : public JpegDecoder {
 public:
  explicit NvjpegDecoder(GpuDevice& device) : device_(device) {}

  bool open(nvjpegBackend_t backend) {
    nvjpegHandle_t handle = nullptr;
    if (!succeeded(nvjpeg().nvjpegCreateEx(backend, nullptr, nullptr, 0, &handle))) return false;
    handle_.reset(handle);
    return renew_state();
  }

  bool decode(std::span<const JpegTask> tasks, Shape shape, Queue& queue) override {
    cudaStream_t stream = dynamic_cast<GpuQueue&>(queue).stream();
    const std::vector<ResampleTask> cuts = lay_out(tasks);
    std::vector<const unsigned char*> files;
    std::vector<size_t> lengths;
    std::vector<nvjpegImage_t> images;
    for (size_t i = 0; i < tasks.size(); ++i) {
      files.push_back(reinterpret_cast<const unsigned char*>(tasks[i].file.data()));
      lengths.push_back(tasks[i].file.size());
      images.push_back(
          {{const_cast<uint8_t*>(cuts[i].pixels)}, {static_cast<size_t>(cuts[i].row_bytes)}});
    }
    queue.copy(scratch_.data(), cuts.data(), cuts.size() * sizeof(ResampleTask));
    const int count = static_cast<int>(tasks.size());
    if (!prepare(count) ||
        !succeeded(nvjpeg().nvjpegDecodeBatched(handle_.get(), state_.get(), files.data(),
                                                lengths.data(), images.data(), stream))) {
      queue.synchronize();
      renew_state();  // one that has failed is in no known condition
      return false;
    }
    launch_resample(scratch_.as<ResampleTask>(), count, shape, stream);
    return true;
  }

 private:
  static bool succeeded(nvjpegStatus_t status) {
    if (status != NVJPEG_STATUS_SUCCESS) cudaGetLastError();  // or a later launch gets the blame
    return status == NVJPEG_STATUS_SUCCESS;
  }

  bool renew_state() {
    nvjpegJpegState_t state = nullptr;
    const bool made = succeeded(nvjpeg().nvjpegJpegStateCreate(handle_.get(), &state));
    state_.reset(made ? state : nullptr);
    prepared_count_ = 0;
    return made;
  }

  bool prepare(int count) {
    if (state_ && count != prepared_count_ &&
        succeeded(nvjpeg().nvjpegDecodeBatchedInitialize(handle_.get(), state_.get(), count, 1,
                                                         NVJPEG_OUTPUT_RGBI))) {
      prepared_count_ = count;
    }
    return count == prepared_count_;
  }

  // The scratch memory holds the list that this returns, and then each whole image.
  std::vector<ResampleTask> lay_out(std::span<const JpegTask> tasks) {
    constexpr size_t kAlignment = 256;
    const auto room = [](size_t bytes) { return round_up(bytes, kAlignment); };
    size_t offset = room(tasks.size() * sizeof(ResampleTask));
    size_t bytes = offset;
    for (const JpegTask& task : tasks) bytes += room(task.shape.size());
    if (bytes > scratch_.bytes()) {
      scratch_ = {};
      scratch_ = device_.allocate(bytes + bytes / 4);  // so that it seldom grows again
    }
    std::vector<ResampleTask> cuts;
    for (const JpegTask& task : tasks) {
      cuts.push_back(
          {scratch_.as<uint8_t>() + offset, task.shape.index(0, 1, 0), task.cut, task.out});
      offset += room(task.shape.size());
    }
    return cuts;
  }

  GpuDevice& device_;
  Owner<nvjpegHandle_t, destroy_jpeg_handle> handle_;
  Owner<nvjpegJpegState_t, destroy_jpeg_state> state_;
  int prepared_count_ = 0;
  Buffer scratch_;
};

}  // namespace

std::unique_ptr<JpegDecoder> GpuDevice::make_jpeg_decoder(bool even_if_slow) {
  if (!nvjpeg().library.usable()) return nullptr;
  FASTNET_CUDA(cudaSetDevice(gpu_));
  auto decoder = std::make_unique<NvjpegDecoder>(*this);
  // Without decoding engines, nvJPEG takes its time from the cores that train.
  if (decoder->open(NVJPEG_BACKEND_HARDWARE) ||
      (even_if_slow && decoder->open(NVJPEG_BACKEND_GPU_HYBRID))) {
    return decoder;
  }
  return nullptr;
}

}  // namespace fastnet::cuda

#else

std::unique_ptr<fastnet::JpegDecoder> fastnet::cuda::GpuDevice::make_jpeg_decoder(
    bool /*even_if_slow*/) {
  return nullptr;
}

#endif
