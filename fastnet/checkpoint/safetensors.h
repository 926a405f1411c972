#pragma once

// The safetensors format: a 64-bit length, that much JSON to describe the tensors, their values.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "fastnet/checkpoint/tensors.h"

namespace fastnet::checkpoint {

inline constexpr size_t kMaxSafetensorsHeaderBytes = size_t{16} << 20;

// Hands the file to `write` piece by piece, so that the values are not copied.
void write_safetensors(const std::vector<const NamedTensor*>& tensors,
                       const std::function<void(std::string_view)>& write);

// The tensors in the order of their values, which must be fp32. Errors start with `origin`.
Tensors parse_safetensors(std::string_view bytes, const std::string& origin);
// The same for another program's file: any floating-point type is converted, and tensors of whole
// numbers, such as batch norm's counters, are left out.
Tensors parse_foreign_safetensors(std::string_view bytes, const std::string& origin);

}  // namespace fastnet::checkpoint
