#include "fastnet/cpu/evaluator.h"

#include <algorithm>
#include <limits>

#include "fastnet/cpu/lanewise.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

using Kind = FusedLoop::Step::Kind;

constexpr int64_t kTileFloats = 1024;

bool is_moved(const FusedLoop::Step& step) {
  return step.kind == Kind::copy || step.kind == Kind::concat;
}

}  // namespace

Evaluator::Evaluator(FusedLoop loop, const Context& context, WorkspacePlan& workspace)
    : loop_(std::move(loop)),
      context_(context),
      pixels_(loop_.domain[1] * loop_.domain[2]),
      tile_pixels_(std::clamp<int64_t>(kTileFloats / loop_.domain[3], 1, pixels_)),
      parts_(thread_count()) {
  std::vector<int> of_step;
  for (const FusedLoop::Step& step : loop_.steps) {
    Instruction next{.step = static_cast<int>(of_step.size()),
                     .width = step.extents[3],
                     .invariant = pixels_ > 1 && step.extents[1] * step.extents[2] == 1};
    const int64_t width = step.kind == Kind::reduce ? loop_.domain[3] : next.width;
    for (const int arg : step.args) next.args.push_back(widened(of_step[arg], width));
    of_step.push_back(static_cast<int>(instructions_.size()));
    instructions_.push_back(next);
  }
  for (const FusedLoop::Store& store : loop_.stores) {
    const int source = widened(of_step[store.step], store.output.extents[3]);
    Instruction& instruction = instructions_[source];
    const bool loads = instruction.step >= 0 && loop_.steps[instruction.step].kind == Kind::load;
    if (!store.total && !instruction.invariant && !loads && instruction.store < 0) {
      instruction.store = static_cast<int>(stored_.size());
    }
    stored_.push_back(source);
    totals_.push_back(workspace.take(store.total ? 2 * store.output.example_size() : 0, parts_));
  }
  assign_buffers(workspace);
}

int Evaluator::widened(int instruction, int64_t width) {
  if (instructions_[instruction].width == width) return instruction;
  const auto found = std::ranges::find_if(instructions_, [&](const Instruction& other) {
    return other.step < 0 && other.args[0] == instruction;
  });
  if (found != instructions_.end()) return static_cast<int>(found - instructions_.begin());
  instructions_.push_back(
      {.args = {instruction}, .width = width, .invariant = instructions_[instruction].invariant});
  return static_cast<int>(instructions_.size()) - 1;
}

// A buffer is used again after its last reader, which keeps the tile in the cache.
void Evaluator::assign_buffers(WorkspacePlan& workspace) {
  std::vector<int> readers(instructions_.size());
  for (const Instruction& instruction : instructions_) {
    for (const int arg : instruction.args) ++readers[arg];
  }
  for (const int source : stored_) ++readers[source];

  std::vector<WorkspacePlan::Array> spare;
  for (Instruction& instruction : instructions_) {
    if (spare.empty() || instruction.invariant) {
      spare.push_back(workspace.take(tile_pixels_ * loop_.domain[3], parts_));
    }
    instruction.buffer = spare.back();
    spare.pop_back();
    for (const int arg : instruction.args) {
      if (--readers[arg] == 0 && !instructions_[arg].invariant) {
        spare.push_back(instructions_[arg].buffer);
      }
    }
    if (instruction.step >= 0 && is_moved(loop_.steps[instruction.step]) && instruction.store < 0) {
      instruction.example = workspace.take(pixels_ * instruction.width, parts_);
    }
  }
}

void Evaluator::begin() const {
  for (size_t s = 0; s < loop_.stores.size(); ++s) {
    for (int part = 0; loop_.stores[s].total && part < parts_; ++part) clear_totals(s, part);
  }
}

void Evaluator::run(const Row& row) const {
  std::vector<const float*> arrays(instructions_.size());
  const auto execute_all = [&](bool invariant, Tile tile) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Instruction& instruction = instructions_[i];
      if (instruction.invariant == invariant) arrays[i] = execute(instruction, arrays, row, tile);
    }
  };
  for (const Instruction& instruction : instructions_) {
    if (instruction.step >= 0 && is_moved(loop_.steps[instruction.step])) {
      move_elements(instruction, row);
    }
  }
  execute_all(true, {0, tile_pixels_});
  for (int64_t first = 0; first < pixels_; first += tile_pixels_) {
    const Tile tile{first, std::min(tile_pixels_, pixels_ - first)};
    execute_all(false, tile);
    for (size_t s = 0; s < stored_.size(); ++s) store(s, arrays[stored_[s]], row, tile);
  }
  for (size_t s = 0; s < stored_.size(); ++s) {
    if (!loop_.stores[s].total || spans_batch(loop_.stores[s])) continue;
    std::copy_n(totals(s, row.part), loop_.stores[s].output.example_size(), row.out(s));
    clear_totals(s, row.part);
  }
}

void Evaluator::finish() const {
  for (size_t s = 0; s < stored_.size(); ++s) {
    const FusedLoop::Store& each = loop_.stores[s];
    if (!spans_batch(each)) continue;
    for (int64_t i = 0; i < each.output.example_size(); ++i) {
      double total = totals(s, 0)[i];
      for (int part = 1; part < parts_; ++part)
        total = combine(*each.total, total, totals(s, part)[i]);
      context_.floats(each.output.value)[i] = static_cast<float>(total);
    }
  }
}

float* Evaluator::example_of(const Instruction& instruction, const Row& row) const {
  return instruction.store >= 0 ? row.out(instruction.store) : instruction.example.data(row.part);
}

void Evaluator::move_elements(const Instruction& instruction, const Row& row) const {
  const FusedLoop::Step& step = loop_.steps[instruction.step];
  float* y = example_of(instruction, row);
  if (step.kind == Kind::copy) {
    return strided_copy(step.copy, row.in(step.inputs[0]), pixels_ * instruction.width, y);
  }
  for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
    for (const int input : step.inputs) {
      const int64_t channels = loop_.inputs[input].extents[3];
      y = std::copy_n(row.in(input) + pixel * channels, channels, y);
    }
  }
}

const float* Evaluator::execute(const Instruction& instruction,
                                const std::vector<const float*>& arrays, const Row& row,
                                Tile tile) const {
  const int64_t width = instruction.width;
  std::array<const float*, 3> x{};
  std::ranges::transform(instruction.args, x.begin(), [&](int arg) { return arrays[arg]; });
  float* y = instruction.store >= 0 ? row.out(instruction.store) + tile.first * width
                                    : instruction.buffer.data(row.part);
  if (instruction.step < 0) {
    spread(x[0], tile.pixels, width, y);
    return y;
  }
  const FusedLoop::Step& step = loop_.steps[instruction.step];
  switch (step.kind) {
    case Kind::copy:
    case Kind::concat: return example_of(instruction, row) + tile.first * width;
    case Kind::load: {
      const float* from = row.in(step.inputs[0]);
      if (step.extents[1] * step.extents[2] == pixels_) return from + tile.first * width;
      for (int64_t p = 0; p < tile.pixels; ++p) {
        std::copy_n(from + pixel_within(step.extents, tile.first + p) * width, width,
                    y + p * width);
      }
      break;
    }
    case Kind::round: std::copy_n(x[0], tile.pixels * width, y); break;
    case Kind::reduce:
      reduce_channels(step.reduction, x[0], tile.pixels, loop_.domain[3], y);
      break;
    case Kind::apply:
      if (step.args.empty()) {
        fill_leaf(step, row, tile, y);
      } else {
        apply(step.fn, tile.pixels * width, x[0], x[1], x[2], y);
      }
  }
  return y;
}

void Evaluator::fill_leaf(const FusedLoop::Step& step, const Row& row, Tile tile, float* y) const {
  if (step.fn != op::Expr::Fn::coordinate) {
    const bool counts = step.fn == op::Expr::Fn::batch_count;
    std::fill_n(y, tile.pixels,
                static_cast<float>(counts ? context_.batch.info.count : step.number));
    return;
  }
  for (int64_t pixel = tile.first; pixel < tile.first + tile.pixels; ++pixel) {
    for (int64_t c = 0; c < step.extents[3]; ++c) {
      const op::Extents place{row.index, pixel / loop_.domain[2], pixel % loop_.domain[2], c};
      *y++ = static_cast<float>(place[static_cast<size_t>(step.number)]);
    }
  }
}

void Evaluator::store(size_t index, const float* x, const Row& row, Tile tile) const {
  const FusedLoop::Store& each = loop_.stores[index];
  const op::Extents& extents = each.output.extents;
  const int64_t width = extents[3];
  if (!each.total) {
    float* y = row.out(index) + tile.first * width;
    if (y != x) std::copy_n(x, tile.pixels * width, y);
    return;
  }
  const int64_t together = extents[1] * extents[2] == 1 ? tile.pixels : 1;
  for (int64_t p = 0; p < tile.pixels; p += together) {
    accumulate(*each.total, x + p * width, together, width,
               totals(index, row.part) + pixel_within(extents, tile.first + p) * width);
  }
}

int64_t Evaluator::pixel_within(const op::Extents& extents, int64_t pixel) const {
  const int64_t row = extents[1] > 1 ? pixel / loop_.domain[2] : 0;
  return row * extents[2] + (extents[2] > 1 ? pixel % loop_.domain[2] : 0);
}

bool Evaluator::spans_batch(const FusedLoop::Store& store) const {
  return store.output.extents[0] < loop_.domain[0];
}

double* Evaluator::totals(size_t store, int part) const {
  return reinterpret_cast<double*>(totals_[store].data(part));
}

void Evaluator::clear_totals(size_t store, int part) const {
  const FusedLoop::Store& each = loop_.stores[store];
  std::fill_n(totals(store, part), each.output.example_size(),
              each.total == op::Reduce::Kind::sum ? 0 : -std::numeric_limits<double>::infinity());
}

}  // namespace fastnet::cpu
