#include "fastnet/cpu/gemm.h"
#include "fastnet/cpu/kernels.h"

namespace fastnet::cpu {

Job make_dense_job(const Product& product, Context& context) {
  const int64_t batch = context.program[product.x].rows;
  const int64_t in = context.shape(product.x).size();
  const int64_t out = context.shape(product.y).size();
  float* x = context.floats(product.x);
  float* w = context.floats(product.w);
  float* y = context.floats(product.y);
  switch (product.pass) {
    case Product::Pass::forward:
      return [=] { gemm(batch, out, in, {x, in}, {w, in, true}, y, out); };
    case Product::Pass::input_grad: return [=] { gemm(batch, in, out, {y, out}, {w, in}, x, in); };
    default: return [=] { gemm(out, in, batch, {y, out, true}, {x, in}, w, in); };
  }
}

}  // namespace fastnet::cpu
