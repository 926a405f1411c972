#include "fastnet/cuda/compiler/buffers.h"

#include <algorithm>
#include <limits>

#include "fastnet/graph/passes/memory_plan.h"

namespace fastnet::cuda {
namespace {

// A side lane's tensors are held for this many launches before and after its turn. Reusing them
// sooner would be right too, but would make the lanes wait for each other.
constexpr int kLead = 2;
constexpr int kLag = 6;
// A large tensor is released sooner: its kernels fill the GPU, so they gain little by overlapping.
constexpr size_t kLargeBytes = size_t{16} << 20;
constexpr int kLargeLag = 2;

std::vector<Lifetime> lifetimes(const Lowering& lowering) {
  const Program& program = lowering.program;
  const int end = static_cast<int>(lowering.launches.size());
  std::vector<Lifetime> blocks(program.tensors.size(), {.first = std::numeric_limits<int>::max()});
  for (int i = 0; i < end; ++i) {
    const Launch& launch = lowering.launches[i];
    const bool side = launch.lane != Lane::main;
    for (const auto* values : {&launch.reads, &launch.writes}) {
      const int lead = side && values == &launch.writes ? kLead : 0;
      for (const Value value : *values) {
        if (program[value].home != Tensor::Home::arena) continue;
        Lifetime& block = blocks[value.id];
        block.bytes = lowering.bytes(value);
        block.first = std::min(block.first, launch.reads_pixels ? 0 : i - lead);
        const int lag = block.bytes < kLargeBytes ? kLag : kLargeLag;
        block.last = std::max(block.last, i + (side ? lag : 0));
      }
    }
  }
  for (const Value output : program.outputs) blocks[output.id].last = end;
  return blocks;
}

}  // namespace

Placement place_tensors(const Lowering& lowering) {
  const Program& program = lowering.program;
  const MemoryPlan plan = plan_memory(lifetimes(lowering), lowering.options.passes.reuse_memory);
  Placement placement{.arena = lowering.device.allocate(plan.bytes)};
  for (size_t id = 0; id < program.tensors.size(); ++id) {
    const Tensor& tensor = program.tensors[id];
    if (tensor.home == Tensor::Home::arena) {
      placement.addresses.push_back(placement.arena.data() + plan.offsets[id]);
      continue;
    }
    // Launches only read the weights.
    void* flat = tensor.home == Tensor::Home::weights ? const_cast<void*>(lowering.options.weights)
                                                      : lowering.options.gradient;
    const int64_t offset = program.params.params()[tensor.param].offset;
    placement.addresses.push_back(static_cast<std::byte*>(flat) +
                                  program.params.byte_offset(offset, lowering.compute_type()));
  }
  return placement;
}

}  // namespace fastnet::cuda
