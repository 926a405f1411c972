#pragma once

#include <cstdint>

namespace fastnet::cpu {

// A row-major matrix, to be read as it is or transposed.
struct Matrix {
  const float* data = nullptr;
  int64_t pitch = 0;  // from one stored row to the next
  bool transposed = false;
};

// c = a * b + beta * c, where a is m x k and b is k x n. Inside parallel_for() it uses one thread.
void gemm(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_pitch,
          float beta = 0);

}  // namespace fastnet::cpu
