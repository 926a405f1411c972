#pragma once

// Stand-ins for nvJPEG and cuFile that keep their contracts, on a device that shows races.

#include <algorithm>

#include "fastnet/core/device_readers.h"
#include "fastnet/core/file.h"
#include "fastnet/data/decode/decode.h"
#include "fastnet/data/resample.h"
#include "tests/support/lazy_device.h"

namespace fastnet::test {

// Refuses any batch with a file that holds the word "refuse".
class LazyDecoder final : public JpegDecoder {
 public:
  explicit LazyDecoder(LazyDevice& device) : device_(device) {}

  bool decode(std::span<const JpegTask> tasks, Shape shape, Queue& queue) override {
    const auto refused = [](const JpegTask& task) {
      return task.file.find("refuse") != std::string_view::npos;
    };
    if (std::ranges::any_of(tasks, refused)) return false;
    for (const JpegTask& task : tasks) {
      device_.enqueue(queue, [=] {
        data::Image image;
        data::decode_image(task.file, "file", data::kFullSize, image);
        data::resample(image.view(), task.cut, shape, task.out);
      });
    }
    return true;
  }

 private:
  LazyDevice& device_;
};

class PlainDirectFile final : public DirectFile {
 public:
  explicit PlainDirectFile(const std::string& path) : file_(path, File::Mode::read) {}
  void read(void* memory, uint64_t offset, size_t bytes) override {
    file_.read_at(offset, memory, bytes);
  }

 private:
  File file_;
};

class LazyReaders final : public LazyDevice, public DeviceReaders {
 public:
  using LazyDevice::LazyDevice;

  std::unique_ptr<JpegDecoder> make_jpeg_decoder(bool /*even_if_slow*/) override {
    return std::make_unique<LazyDecoder>(*this);
  }
  std::unique_ptr<DirectFile> open_direct(const std::string& path, bool /*even_if_slow*/) override {
    return std::make_unique<PlainDirectFile>(path);
  }
};

}  // namespace fastnet::test
