#pragma once

// Image sources that several formats share.

#include <memory>
#include <string>
#include <vector>

#include "fastnet/core/file.h"
#include "fastnet/data/image.h"

namespace fastnet::data {

// Decoded images of one shape, end to end.
struct ImageArray {
  std::string name;
  std::shared_ptr<const void> owner;  // keeps `pixels` alive
  const uint8_t* pixels = nullptr;
  size_t count = 0;
  Shape shape;
  bool planar = false;               // channel first
  const MappedFile* file = nullptr;  // the owner, if others can rewrite it
};

std::shared_ptr<const ImageSource> array_source(ImageArray array);
std::shared_ptr<const ImageSource> array_source(std::string name, std::vector<uint8_t> pixels,
                                                Shape shape, bool planar = false);

std::shared_ptr<const ImageSource> subset_source(std::shared_ptr<const ImageSource> images,
                                                 std::vector<uint32_t> chosen);

// The same images, never shrunk by their decoder.
std::shared_ptr<const ImageSource> full_size_source(std::shared_ptr<const ImageSource> images);

// From channel first to channel last.
template <class T>
void interleave(const T* planes, Shape shape, T* out) {
  const int64_t positions = shape.positions();
  for (int c = 0; c < shape.channels; ++c) {
    for (int64_t i = 0; i < positions; ++i) out[i * shape.channels + c] = planes[c * positions + i];
  }
}

}  // namespace fastnet::data
