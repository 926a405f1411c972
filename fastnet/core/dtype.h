#pragma once

#include <cstddef>

namespace fastnet {

enum class DType { u8, i32, bf16, f32, f64 };

constexpr size_t size_of(DType type) {
  switch (type) {
    case DType::u8: return 1;
    case DType::bf16: return 2;
    case DType::f64: return 8;
    default: return 4;
  }
}

// How a network computes. The master's weights are fp32 in every case.
enum class Precision { fp32, tf32, bf16 };

// The type of activations, gradients and the working copy of the weights.
constexpr DType storage_type(Precision precision) {
  return precision == Precision::bf16 ? DType::bf16 : DType::f32;
}

}  // namespace fastnet
