// Convolutions go to cuDNN, and `local` layers to cuBLASLt, each behind an im2col if it needs one.
// In bf16 our own kernels race them, and take depthwise convolutions outright.

#include "fastnet/cuda/compiler/fusion_rules.h"
#include "fastnet/cuda/kernels/cudnn_conv.h"
#include "fastnet/cuda/kernels/depthwise.h"
#include "fastnet/cuda/kernels/fused_conv.h"
#include "fastnet/cuda/kernels/gemm.h"
#include "fastnet/cuda/kernels/im2col.h"
#include "fastnet/cuda/kernels/implicit_wgrad.h"
#include "fastnet/cuda/kernels/outer_products.h"

namespace fastnet::cuda {
namespace {

// Calls `add` with the product in terms of patches, and adds the launches before and after it.
void add_through_im2col(Lowering& lowering, const Task& task, const Im2col& im2col,
                        bool gather_weights, const std::function<void(GemmOperands)>& add) {
  const std::string& layer = task.ops[0].layer;
  const GemmOperands plain(task);
  const bool wants_dx = plain.direction == Direction::input_grad;
  const bool wants_dw = plain.direction == Direction::weight_grad;
  GemmOperands patches = plain;
  patches.x = wants_dx ? lowering.temporary(lowering.program[plain.x].rows, im2col.out)
                       : im2col_input(lowering, layer, plain.x, im2col);
  if (gather_weights) {
    patches.w = wants_dw ? lowering.temporary(lowering.program[plain.w].rows, im2col.filter())
                         : im2col_weights(lowering, layer, plain.w, im2col);
  }
  add(patches);
  if (wants_dx) col2im_dgrad(lowering, layer, patches.x, plain.x, im2col);
  if (wants_dw && gather_weights) col2im_wgrad(lowering, layer, patches.w, plain.w, im2col);
}

void add_convolution(Lowering& lowering, const Task& task, GemmOperands p, const Window& window,
                     int groups) {
  const ConvProblem problem{
      p.direction, lowering.program[p.x].rows, lowering.shape(p.x), lowering.shape(p.y), window,
      groups};
  const auto candidates = [problem, &lowering](Epilogue epilogue) {
    return cudnn_candidates(lowering.libraries, problem, epilogue, lowering.options);
  };
  LibraryCall call{problem.describe(), candidates, p.a(), p.b(), p.out()};
  const bool is_product = groups == 1 && is_pointwise(window, problem.x, problem.y);
  if (is_product) {
    call = pixel_matmul(lowering, p);
    call.candidates = [cublas = call.candidates, candidates](Epilogue epilogue) {
      return interleaved(cublas(epilogue), candidates(epilogue));
    };
  }
  if (p.direction != Direction::weight_grad) return add_fused_conv(lowering, task, problem, call);
  call.ours = implicit_wgrad(lowering, problem);
  add_library_call(lowering, task, is_product ? with_outer_products(lowering, call) : call);
}

}  // namespace

void lower_conv(Lowering& lowering, const Task& task) {
  if (suits_depthwise(lowering, task)) return lower_depthwise(lowering, task);
  const op::Conv& conv = *conv_of(task.ops[0]);
  const GemmOperands product(task);
  const std::optional<Im2col> im2col =
      choose_im2col(conv, lowering.shape(product.x), lowering.shape(product.y),
                    lowering.options.passes.fold_input);
  if (!im2col) return add_convolution(lowering, task, product, conv.window, conv.groups);
  add_through_im2col(lowering, task, *im2col, im2col->filter() != lowering.shape(product.w),
                     [&](GemmOperands patches) {
                       add_convolution(lowering, task, patches, im2col->window, conv.groups);
                     });
}

void lower_local(Lowering& lowering, const Task& task) {
  const op::Conv& conv = *conv_of(task.ops[0]);
  const GemmOperands product(task);
  const Shape out = lowering.shape(product.y);
  // A whole patch has its filter's order of elements, so the weights serve as they are.
  add_through_im2col(lowering, task, full_im2col(conv, lowering.shape(product.x), out), false,
                     [&](GemmOperands patches) {
                       add_matmul(lowering, task, patches, out.positions() * conv.groups);
                     });
}

}  // namespace fastnet::cuda
