#pragma once

// The transforms of Winograd's minimal filtering (Lavin and Gray, arXiv:1509.09308).
//
// A product of two polynomials is known from its values at enough points. Transposed, that gives
// kOutputs outputs of a filter g of Taps taps, on inputs d, for only Points multiplications:
//
//   y = transposed(kOutput) * ((kFilter * g) . (kInput * d))

#include <array>

#include "fastnet/cpu/simd.h"

namespace fastnet::cpu {

template <size_t Rows, size_t Columns>
using Table = std::array<std::array<float, Columns>, Rows>;

template <size_t Rows, size_t Columns>
constexpr Table<Columns, Rows> transposed(const Table<Rows, Columns>& table) {
  Table<Columns, Rows> result{};
  for (size_t r = 0; r < Rows; ++r) {
    for (size_t c = 0; c < Columns; ++c) result[c][r] = table[r][c];
  }
  return result;
}

namespace toom_cook {

// Small points keep rounding errors small. The last point of every set is infinity.
inline constexpr std::array<float, 7> kPoints{0, 1, -1, 2, -2, 0.5F, -0.5F};
// For 3x3 filters, these give half the error of the first five above.
inline constexpr std::array<float, 5> kFewerPoints{0, 0.625F, -0.625F, 1.5F, -1.5F};

template <size_t Points>
constexpr float point(size_t i) {
  return Points == kFewerPoints.size() + 1 ? kFewerPoints[i] : kPoints[i];
}

// Row i evaluates a polynomial at point i.
template <size_t Points, size_t Terms>
constexpr Table<Points, Terms> evaluation() {
  Table<Points, Terms> table{};
  for (size_t i = 0; i + 1 < Points; ++i) {
    for (size_t j = 0; j < Terms; ++j)
      table[i][j] = j == 0 ? 1 : table[i][j - 1] * point<Points>(i);
  }
  table[Points - 1][Terms - 1] = 1;
  return table;
}

// Row i holds the polynomial that is zero at every finite point but point i.
template <size_t Points>
constexpr Table<Points, Points> interpolation() {
  Table<Points, Points> table{};
  for (size_t i = 0; i < Points; ++i) {
    table[i][0] = 1;
    for (size_t root = 0; root + 1 < Points; ++root) {
      for (size_t j = Points; j-- > 0 && root != i;) {
        table[i][j] = (j > 0 ? table[i][j - 1] : 0) - point<Points>(root) * table[i][j];
      }
    }
  }
  return table;
}

// An evaluation, with each row divided by the value of interpolation()'s at its own point.
template <size_t Points, size_t Terms>
constexpr Table<Points, Terms> scaled_evaluation() {
  Table<Points, Terms> table = evaluation<Points, Terms>();
  for (size_t i = 0; i + 1 < Points; ++i) {
    float value = 1;
    for (size_t root = 0; root + 1 < Points; ++root) {
      if (root != i) value *= point<Points>(i) - point<Points>(root);
    }
    for (float& entry : table[i]) entry /= value;
  }
  return table;
}

}  // namespace toom_cook

template <int Taps>
struct MinimalFilter {
  static constexpr int kOutputs = 4;
  static constexpr int kPoints = kOutputs + Taps - 1;
  static constexpr auto kInput = toom_cook::interpolation<kPoints>();
  static constexpr auto kFilter = toom_cook::scaled_evaluation<kPoints, Taps>();
  static constexpr auto kOutput = toom_cook::evaluation<kPoints, kOutputs>();
  static constexpr auto kFilterBack = transposed(kFilter);
  static constexpr auto kOutputBack = transposed(kOutput);
};

// to(i) = the sum over j of kTable[i][j] * from(j), without the terms that are zero.
template <const auto& kTable, int Lanes, class From, class To>
void apply(From from, To to) {
  constexpr int kRows = kTable.size();
  constexpr int kColumns = kTable[0].size();
  std::array<Vector<Lanes>, kColumns> in;
#pragma GCC unroll 8
  for (int j = 0; j < kColumns; ++j) load(in[j], from(j));
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    auto sum = -Vector<Lanes>{};  // the compiler may drop an addition to -0, but not one to 0
#pragma GCC unroll 8
    for (int j = 0; j < kColumns; ++j) {
      if (kTable[i][j] != 0) sum += kTable[i][j] * in[j];
    }
    store(sum, to(i));
  }
}

// Applies kTable down the columns and along the rows of a square, for each channel.
// from(cell) and to(cell) give the channels of a square's cells, which are counted row by row.
template <const auto& kTable, class From, class To>
void transform_square(int64_t channels, From from, To to) {
  vectorised([=](auto lanes) {
    constexpr int kIn = kTable[0].size();
    constexpr int kOut = kTable.size();
    alignas(64) std::array<std::array<std::array<float, lanes>, kIn>, kOut> half;
    for (int64_t c = 0; c < channels; c += lanes) {
      for (int j = 0; j < kIn; ++j) {
        apply<kTable, lanes>([&](int i) { return from(i * kIn + j) + c; },
                             [&](int i) { return half[i][j].data(); });
      }
      for (int i = 0; i < kOut; ++i) {
        apply<kTable, lanes>([&](int j) { return half[i][j].data(); },
                             [&](int j) { return to(i * kOut + j) + c; });
      }
    }
  });
}

}  // namespace fastnet::cpu
