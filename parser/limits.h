#pragma once

// Each is far above real use, and keeps a wrong or hostile file from taking time and memory.

#include <cstddef>

namespace fastnet::parser {

inline constexpr size_t kMaxFileBytes = size_t{4} << 20;
inline constexpr size_t kMaxLayers = 10'000;
inline constexpr size_t kMaxValueBytes = size_t{16} << 10;  // also the limit on a layer's name
inline constexpr int kMaxSubstitutions = 100;               // of %(key)s, in one value
inline constexpr int kMaxBlockDepth = 16;
inline constexpr size_t kMaxExpandedBytes = size_t{8} << 20;

}  // namespace fastnet::parser
