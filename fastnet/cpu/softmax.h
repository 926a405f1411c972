#pragma once

#include <cstdint>

namespace fastnet::cpu {

void softmax(const float* x, int64_t size, float* y);

}  // namespace fastnet::cpu
