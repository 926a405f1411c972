#include <algorithm>

#include "fastnet/cpu/gemm.h"
#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/multiply.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

// A block of weights, with the inputs that it multiplies, fits in a core's cache.
constexpr int64_t kBlockInputs = 2048;
constexpr int64_t kBlockOutputs = 48;

struct Dense {
  int64_t batch = 0;
  int64_t in = 0;
  int64_t out = 0;
  float* x = nullptr;
  float* w = nullptr;
  float* y = nullptr;
};

// Calls body(first, count) for each piece of a range, of `most` items or fewer.
template <class Body>
void for_each_piece(int64_t begin, int64_t end, int64_t most, Body body) {
  for (int64_t first = begin; first < end; first += most) body(first, std::min(most, end - first));
}

// At a small batch the time goes on fetching the weights, and a BLAS would first transpose them.
// We transpose x and y instead, and read the weights where they lie.
Job forward(const Dense& d, WorkspacePlan workspace) {
  const int64_t lanes = round_up<int64_t>(d.batch, kLanes);
  const auto xt = workspace.take(d.in * lanes);
  const auto yt = workspace.take(d.out * lanes);
  return [=] {
    parallel_for(d.in, [&](Share inputs) {
      float* first = xt.data() + inputs.begin * lanes;
      if (lanes > d.batch) std::fill_n(first, (inputs.end - inputs.begin) * lanes, 0.0F);
      transpose(d.batch, inputs.end - inputs.begin, d.x + inputs.begin, d.in, first, lanes);
    });
    parallel_for(d.out, [&](Share outputs) {
      for_each_piece(0, d.in, kBlockInputs, [&](int64_t i, int64_t depth) {
        for_each_piece(outputs.begin, outputs.end, kBlockOutputs, [&](int64_t o, int64_t rows) {
          multiply({.rows = rows,
                    .columns = lanes,
                    .depth = depth,
                    .a_row_step = d.in,
                    .b_depth_step = lanes,
                    .c_row_step = lanes,
                    .add_to_c = i > 0},
                   d.w + o * d.in + i, xt.data() + i * lanes, yt.data() + o * lanes);
        });
      });
      transpose(outputs.end - outputs.begin, d.batch, yt.data() + outputs.begin * lanes, lanes,
                d.y + outputs.begin, d.out);
    });
  };
}

}  // namespace

Job make_dense_job(const Product& product, Context& context) {
  const Dense d{context.program[product.x].rows, context.shape(product.x).size(),
                context.shape(product.y).size(), context.floats(product.x),
                context.floats(product.w),       context.floats(product.y)};
  if (product.pass == Product::Pass::forward) return forward(d, WorkspacePlan(context));
  if (product.pass == Product::Pass::weight_grad) {
    return [=] { gemm(d.out, d.in, d.batch, {d.y, d.out, true}, {d.x, d.in}, d.w, d.in); };
  }
  return [=] { gemm(d.batch, d.in, d.out, {d.y, d.out}, {d.w, d.in}, d.x, d.in); };
}

}  // namespace fastnet::cpu
