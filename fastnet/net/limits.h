#pragma once

// Each is far above real use. Those on the text of a file are in parser/limits.h.

#include <cstdint>

namespace fastnet {

inline constexpr int kMaxExampleElements = 1 << 28;             // in one example of a layer
inline constexpr int64_t kMaxTensorElements = (1LL << 31) - 1;  // in a batch or a parameter
inline constexpr int64_t kMaxParameters = 1LL << 33;            // in a network
inline constexpr int kMaxWindowSide = 1 << 14;                  // also a stride or a padding

}  // namespace fastnet
