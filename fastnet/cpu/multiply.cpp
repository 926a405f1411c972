#include "fastnet/cpu/multiply.h"

#include <algorithm>
#include <array>

#include "fastnet/core/portable.h"
#include "fastnet/cpu/simd.h"

namespace fastnet::cpu {
namespace {

// Computes a tile of c, of Rows rows and Vectors vectors, which stays in registers throughout.
template <int Lanes, int Vectors, int Rows>
void multiply_tile(const Multiplication& m, const float* a, const float* b, float* c) {
  std::array<std::array<Vector<Lanes>, Vectors>, Rows> sums{};
  for (int64_t term = 0; term < m.terms; ++term) {
    const float* a_column = a + term * m.a_term_step;
    const float* b_row = b + term * m.b_term_step;
    for (int64_t k = 0; k < m.depth; ++k, a_column += m.a_depth_step, b_row += m.b_depth_step) {
      std::array<Vector<Lanes>, Vectors> b_vectors;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) load(b_vectors[v], b_row + v * Lanes);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[r][v] += a_column[r * m.a_row_step] * b_vectors[v];
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      float* place = c + r * m.c_row_step + v * Lanes;
      Vector<Lanes> total{};
      if (m.add_to_c) load(total, place);
      store(total + sums[r][v], place);
    }
  }
}

// Computes `rows` rows of one panel of columns in `tiles` tiles, of Rows rows or fewer.
// They are of nearly one height, since a flat tile cannot keep the multipliers busy.
template <int Lanes, int Vectors, int Rows>
void multiply_panel(const Multiplication& m, int64_t rows, int64_t tiles, const float* a,
                    const float* b, float* c) {
  for (; rows > (Rows - 1) * tiles; rows -= Rows, --tiles) {
    multiply_tile<Lanes, Vectors, Rows>(m, a, b, c);
    a += Rows * m.a_row_step;
    c += Rows * m.c_row_step;
  }
  if constexpr (Rows > 1) multiply_panel<Lanes, Vectors, Rows - 1>(m, rows, tiles, a, b, c);
}

template <int Lanes, int Vectors>
void multiply_panels(const Multiplication& m, int64_t first, const float* a, const float* b,
                     float* c) {
  constexpr int kSums = Lanes == 16 ? 24 : 12;  // AVX-512 has 32 registers, and the others 16
  constexpr int kRows = std::min(8, kSums / Vectors);
  const int64_t tiles = ceil_div<int64_t>(m.rows, kRows);
  constexpr int64_t kWidth = int64_t{Vectors} * Lanes;
  for (; first + kWidth <= m.columns; first += kWidth) {
    multiply_panel<Lanes, Vectors, kRows>(m, m.rows, tiles, a, b + first, c + first);
  }
  if constexpr (Vectors * Lanes > kLanes) multiply_panels<Lanes, Vectors / 2>(m, first, a, b, c);
}

}  // namespace

void multiply(const Multiplication& m, const float* a, const float* b, float* c) {
  vectorised([=](auto lanes) { multiply_panels<lanes, lanes == 16 ? 4 : 2>(m, 0, a, b, c); });
}

void transpose(int64_t rows, int64_t columns, const float* from, int64_t from_step, float* to,
               int64_t to_step) {
  // A few rows at a time, so that each cache line is used up before it is evicted.
  for (int64_t first = 0; first < rows; first += 8) {
    const int64_t last = std::min(first + 8, rows);
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = first; r < last; ++r) to[c * to_step + r] = from[r * from_step + c];
    }
  }
}

}  // namespace fastnet::cpu
