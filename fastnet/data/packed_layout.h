#pragma once

// What the reader and the writer of packed files share: a header, the images, then an index.

#include <cstdint>
#include <string_view>

#include "fastnet/core/portable.h"
#include "fastnet/core/shape.h"

namespace fastnet::data {

inline constexpr std::string_view kPackMagic = "FASTPACK";
inline constexpr uint32_t kPackVersion = 1;
// Adds the task, the targets and the pixel rules. Data that needs none of them stays version 1.
inline constexpr uint32_t kPackVersionWithTargets = 2;
inline constexpr uint64_t kPackPageBytes = 4096;  // the header has the first page to itself

// Follows the magic.
struct PackHeader {
  uint32_t version = kPackVersion;
  uint32_t index_checksum = 0;
  uint64_t index_offset = 0;  // the index runs from here to the end of the file
};

// From one image to the next. Large ones start on a page, as direct reads need.
constexpr uint64_t packed_stride(Shape shape) {
  const auto bytes = static_cast<uint64_t>(shape.size());
  return round_up(bytes, bytes >= 8 * kPackPageBytes ? kPackPageBytes : uint64_t{64});
}

}  // namespace fastnet::data
