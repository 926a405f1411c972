#pragma once

// Ways for images to reach a device without being decoded or copied by the CPU.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "fastnet/core/cut.h"
#include "fastnet/core/device.h"
#include "fastnet/core/image_kernels.h"
#include "fastnet/core/shape.h"

namespace fastnet {

struct JpegTask {
  std::string_view file;  // a baseline colour JPEG
  Shape shape;            // of the whole image
  Cut cut;
  uint8_t* out = nullptr;  // in device memory
};

class JpegDecoder {
 public:
  virtual ~JpegDecoder() = default;
  // Queues the decoding and cutting of each file to RGB of `shape`, or returns false if the
  // decoder refuses them. The files and the decoder are in use until the queue has done it.
  virtual bool decode(std::span<const JpegTask> tasks, Shape shape, Queue& queue) = 0;
};

class DirectFile {
 public:
  virtual ~DirectFile() = default;
  // Blocks, and is not ordered with any queue: the memory's last reader must have finished.
  // Any thread may call it.
  virtual void read(void* device_memory, uint64_t offset, size_t bytes) = 0;
};

// A Device that has such ways also derives from this. Each gives null where its library is
// missing and, unless `even_if_slow`, where the hardware that makes it worthwhile is.
class DeviceReaders {
 public:
  virtual ~DeviceReaders() = default;
  virtual std::unique_ptr<JpegDecoder> make_jpeg_decoder(bool even_if_slow) = 0;
  virtual std::unique_ptr<DirectFile> open_direct(const std::string& path, bool even_if_slow) = 0;
  virtual std::unique_ptr<augment::ImageKernels> make_image_kernels(int /*batch_size*/) {
    return nullptr;
  }
};

}  // namespace fastnet
