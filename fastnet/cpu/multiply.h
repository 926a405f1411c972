#pragma once

// The matrix product under our own convolutions and dense layers. Unlike a BLAS it copies nothing
// and uses one thread, which suits many small products whose operands are already in the cache.

#include <cstdint>

namespace fastnet::cpu {

// c = a * b, where a is rows x depth and b is depth x columns. Steps count floats.
struct Multiplication {
  int64_t rows = 0;
  int64_t columns = 0;  // a multiple of kLanes; in b and c they lie side by side
  int64_t depth = 0;
  int64_t a_row_step = 0;
  int64_t a_depth_step = 1;
  int64_t b_depth_step = 0;
  int64_t c_row_step = 0;
  // With several terms, c is a sum of such products, whose operands lie these steps apart.
  int64_t terms = 1;
  int64_t a_term_step = 0;
  int64_t b_term_step = 0;
  bool add_to_c = false;
};

void multiply(const Multiplication& m, const float* a, const float* b, float* c);

// Row r, column c of `from` becomes row c, column r of `to`.
void transpose(int64_t rows, int64_t columns, const float* from, int64_t from_step, float* to,
               int64_t to_step);

}  // namespace fastnet::cpu
