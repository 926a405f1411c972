// From a batch's targets on the host to a tensor.

#include <memory>

#include "fastnet/cuda/compiler/lowering.h"
#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/graph/fill_target.h"

namespace fastnet::cuda {
namespace {

// Pinned memory with a slot for each step in flight. A step is collected before its slot is reused.
struct Ring {
  Buffer slots;
  int64_t turn = 0;

  float* next(int64_t size) {
    return slots.as<float>() + turn++ % Executor::kMaxStepsInFlight * size;
  }
};

void launch_convert(const float* pinned, AnyTensor out, int64_t size, cudaStream_t stream) {
  each(size, stream, [=] __device__(int64_t i) { out.set(i, pinned[i]); });
}

}  // namespace

void lower_target(Lowering& lowering, const Task& task) {
  const Value out = task.writes[0];
  const Shape shape = lowering.shape(out);
  const int64_t size = lowering.program[out].size();
  const auto ring = std::make_shared<Ring>();
  ring->slots = lowering.device.allocate_pinned(Executor::kMaxStepsInFlight * size * sizeof(float));
  const auto run = [=, target = *task.ops[0].as<op::Target>(),
                    type = lowering.type(out)](const Context& c) {
    float* rows = ring->next(size);
    op::fill_target(target, *c.batch, shape, {rows, static_cast<size_t>(size)});
    launch_convert(rows, {c.at(out), type}, size, c.stream);
  };
  lowering.add({.name = task.name(), .writes = {out}, .run = run, .reads_pixels = true});
}

}  // namespace fastnet::cuda
