#pragma once

// The host's half of elementwise.cuh: what a task does after its source, and the shape of its grid.

#include <limits>
#include <span>

#include "fastnet/cuda/compiler/lowering.h"

namespace fastnet::cuda {

inline constexpr float kNoFloor = -std::numeric_limits<float>::infinity();

// The steps, in the order in which they apply. Each does nothing at its default.
struct ElementwiseEpilogue {
  DType type = DType::f32;
  int rows = 0;
  int columns = 0;
  int rows_per_example = 1;

  Value bias;
  DType bias_type = DType::f32;
  Value relu_output;  // the gradient passes where this is above its floor
  float relu_output_floor = 0;
  op::Dropout dropout;
  float floor = kNoFloor;
  Value out;
  Value totals;  // of each column: a bias gradient
  DType totals_type = DType::f32;

  dim3 grid;
  dim3 block;
};

// An epilogue that only stores `out`, with a column per channel.
ElementwiseEpilogue plain_epilogue(const Lowering& lowering, Value out);

// The epilogue of `ops`, which are a source if there is one, and then only ops that an epilogue can
// hold.
ElementwiseEpilogue make_epilogue(const Lowering& lowering, const Task& task,
                                  std::span<const Op> ops);

// Sets the epilogue's grid and block. With `whole_rows`, a block spans every column.
void plan_grid(ElementwiseEpilogue& epilogue, int multiprocessors, bool whole_rows);

using ElementwiseRun = std::function<void(const ElementwiseEpilogue&, const Context&)>;

// Adds `launch` with `run` as its body, and a second launch if column totals need finishing.
void add_elementwise(Lowering& lowering, Launch launch, ElementwiseEpilogue epilogue,
                     bool whole_rows, ElementwiseRun run);
void add_elementwise(Lowering& lowering, const Task& task, const ElementwiseEpilogue& epilogue,
                     bool whole_rows, ElementwiseRun run);

// Sums the `rows` x `columns` matrix `partial` down its columns.
void launch_column_sums(const float* partial, int rows, int columns, void* totals, DType type,
                        cudaStream_t stream);

// Adds a bias in place, with an optional ReLU: for library kernels that have no such epilogue.
void launch_bias_in_place(ElementwiseEpilogue epilogue, void* y, void* bias, cudaStream_t stream);

}  // namespace fastnet::cuda
