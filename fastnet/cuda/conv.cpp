// Convolutions go to cuDNN, and `local` layers to cuBLASLt, each behind a fold if it needs one.

#include "fastnet/cuda/cudnn_conv.h"
#include "fastnet/cuda/dense.h"
#include "fastnet/cuda/fold.h"
#include "fastnet/cuda/fusion_rules.h"

namespace fastnet::cuda {
namespace {

// Calls `add` with the product in folded terms, and adds the launches before and after it.
void add_folded(Lowering& lowering, const Task& task, const Fold& fold, bool fold_weights,
                const std::function<void(Product)>& add) {
  const std::string& layer = task.ops[0].layer;
  const Product plain(task);
  const bool wants_dx = plain.direction == Direction::input_grad;
  const bool wants_dw = plain.direction == Direction::weight_grad;
  Product folded = plain;
  folded.x = wants_dx ? lowering.temporary(lowering.program[plain.x].rows, fold.out)
                      : folded_input(lowering, layer, plain.x, fold);
  if (fold_weights) {
    folded.w = wants_dw ? lowering.temporary(lowering.program[plain.w].rows, fold.filter())
                        : folded_weights(lowering, layer, plain.w, fold);
  }
  add(folded);
  if (wants_dx) unfold_input_grad(lowering, layer, folded.x, plain.x, fold);
  if (wants_dw && fold_weights) unfold_weight_grad(lowering, layer, folded.w, plain.w, fold);
}

void add_convolution(Lowering& lowering, const Task& task, Product p, const Window& window,
                     int groups) {
  const ConvProblem problem{
      p.direction, lowering.program[p.x].rows, lowering.shape(p.x), lowering.shape(p.y), window,
      groups};
  const auto candidates = [&](Epilogue epilogue) {
    return cudnn_candidates(lowering.libraries, problem, epilogue, lowering.options);
  };
  add_library_call(lowering, task, {problem.describe(), candidates, p.a(), p.b(), p.out()});
}

}  // namespace

void lower_conv(Lowering& lowering, const Task& task) {
  const op::Conv& conv = *conv_of(task.ops[0]);
  const Product product(task);
  const std::optional<Fold> fold =
      choose_fold(conv, lowering.shape(product.x), lowering.shape(product.y),
                  lowering.options.passes.fold_input);
  if (!fold) return add_convolution(lowering, task, product, conv.window, conv.groups);
  add_folded(
      lowering, task, *fold, fold->filter() != lowering.shape(product.w),
      [&](Product folded) { add_convolution(lowering, task, folded, fold->window, conv.groups); });
}

void lower_local(Lowering& lowering, const Task& task) {
  const op::Conv& conv = *conv_of(task.ops[0]);
  const Product product(task);
  const Shape out = lowering.shape(product.y);
  // A whole patch has its filter's order of elements, so the weights serve as they are.
  add_folded(
      lowering, task, whole_fold(conv, lowering.shape(product.x), out), false,
      [&](Product folded) { add_matmul(lowering, task, folded, out.positions() * conv.groups); });
}

}  // namespace fastnet::cuda
