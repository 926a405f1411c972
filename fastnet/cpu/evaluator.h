#pragma once

// Runs a FusedLoop on one example at a time, in tiles of whole pixels that fit the first-level
// cache. Each step is one vector loop over a tile, so interpreting it costs next to nothing.

#include <array>
#include <vector>

#include "fastnet/cpu/kernels.h"
#include "fastnet/graph/passes/loop.h"

namespace fastnet::cpu {

class Evaluator {
 public:
  Evaluator(FusedLoop loop, const Context& context, WorkspacePlan& workspace);

  const FusedLoop& loop() const { return loop_; }

  // A pass over the batch is begin(), run() for each example on any thread, and finish().
  void begin() const;
  void run(const Row& row) const;  // with the loop's inputs and stores, in their order
  void finish() const;

 private:
  // Produces one array for each tile.
  struct Instruction {
    int step = -1;  // or none, to repeat args[0] over the channels
    std::vector<int> args;
    int64_t width = 1;             // values for each pixel
    bool invariant = false;        // the same in every tile of an example
    int store = -1;                // the output that it writes directly
    WorkspacePlan::Array buffer;   // for a tile
    WorkspacePlan::Array example;  // for all of a copy or a concatenation
  };
  struct Tile {
    int64_t first = 0;
    int64_t pixels = 0;
  };

  int widened(int instruction, int64_t width);
  void assign_buffers(WorkspacePlan& workspace);

  float* example_of(const Instruction& instruction, const Row& row) const;
  void move_elements(const Instruction& instruction, const Row& row) const;
  const float* execute(const Instruction& instruction, const std::vector<const float*>& arrays,
                       const Row& row, Tile tile) const;
  void fill_leaf(const FusedLoop::Step& step, const Row& row, Tile tile, float* y) const;
  void store(size_t index, const float* x, const Row& row, Tile tile) const;

  int64_t pixel_within(const op::Extents& extents, int64_t pixel) const;
  bool spans_batch(const FusedLoop::Store& store) const;
  double* totals(size_t store, int part) const;
  void clear_totals(size_t store, int part) const;

  FusedLoop loop_;
  const Context& context_;
  int64_t pixels_;
  int64_t tile_pixels_;
  int parts_;
  std::vector<Instruction> instructions_;
  std::vector<int> stored_;                   // by store: the instruction
  std::vector<WorkspacePlan::Array> totals_;  // by store
};

}  // namespace fastnet::cpu
