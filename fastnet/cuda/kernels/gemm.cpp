#include "fastnet/cuda/kernels/gemm.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "fastnet/cuda/compiler/autotune.h"
#include "fastnet/cuda/kernels/cublas_descriptors.h"

namespace fastnet::cuda {
namespace {

// out = op(left) op(right)
class Matmul {
 public:
  Matmul(Direction direction, const std::array<ColumnMajor, 3>& matrices, int64_t blocks,
         Epilogue epilogue, Precision precision)
      : swaps_operands_(direction != Direction::weight_grad),
        has_bias_(epilogue != Epilogue::none) {
    const DType type = storage_type(precision);
    for (size_t i = 0; i < matrices.size(); ++i) {
      layouts_[i] = make_matrix_layout(matrices[i], blocks, type);
      if (blocks > 1)
        alignment_ =
            std::gcd(alignment_, static_cast<uint32_t>(matrices[i].block_stride * size_of(type)));
    }
    cublasLtMatmulDesc_t operation = nullptr;
    FASTNET_CUDA(cublasLtMatmulDescCreate(
        &operation,
        precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
        CUDA_R_32F));
    operation_.reset(operation);
    set(CUBLASLT_MATMUL_DESC_TRANSA, direction == Direction::forward ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB,
        direction == Direction::weight_grad ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (has_bias_) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE,
          epilogue == Epilogue::bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_RELU_BIAS);
    }
  }

  std::vector<cublasLtMatmulHeuristicResult_t> suggestions(cublasLtHandle_t handle) const {
    constexpr int kMost = 16;
    return suggest_matmuls(handle, operation_.get(), layouts_,
                           {kMost, kMostWorkspaceBytes, alignment_});
  }

  void run(cublasLtHandle_t handle, const cublasLtMatmulHeuristicResult_t& choice,
           const Operands& o, cudaStream_t stream) {
    const float one = 1;
    const float zero = 0;
    if (has_bias_) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, o.bias);
    check(cublasLtMatmul(handle, operation_.get(), &one, swaps_operands_ ? o.b : o.a,
                         layouts_[0].get(), swaps_operands_ ? o.a : o.b, layouts_[1].get(), &zero,
                         o.out, layouts_[2].get(), o.out, layouts_[2].get(), &choice.algo,
                         o.workspace, choice.workspaceSize, stream),
          "cublasLtMatmul");
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    FASTNET_CUDA(cublasLtMatmulDescSetAttribute(operation_.get(), name, &value, sizeof value));
  }

  bool swaps_operands_;
  bool has_bias_;
  uint32_t alignment_ = 256;
  std::array<MatrixLayout, 3> layouts_;
  Owner<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
};

auto suggest(Lowering& lowering, Direction direction, const std::array<ColumnMajor, 3>& matrices,
             int64_t blocks) {
  return [=, &lowering](Epilogue epilogue) {
    cublasLtHandle_t handle = lowering.libraries.cublas();
    const auto matmul =
        std::make_shared<Matmul>(direction, matrices, blocks, epilogue, lowering.options.precision);
    std::vector<Candidate> result;
    for (const cublasLtMatmulHeuristicResult_t& choice : matmul->suggestions(handle)) {
      const Algorithm algorithm{
          fmt::format("cuBLASLt suggestion {}", result.size()), choice.workspaceSize,
          [=](const Operands& o, cudaStream_t stream) { matmul->run(handle, choice, o, stream); }};
      result.emplace_back([algorithm] { return std::optional(algorithm); });
    }
    return result;
  };
}

}  // namespace

void add_matmul(Lowering& lowering, const Task& task, GemmOperands product, int64_t blocks) {
  const int64_t batch = lowering.program[product.x].rows;
  const int64_t inputs = lowering.shape(product.x).size() / blocks;
  const int64_t outputs = lowering.shape(product.y).size() / blocks;
  const ColumnMajor x{inputs, batch, inputs * blocks, inputs};
  const ColumnMajor w{inputs, outputs, inputs, inputs * outputs};
  const ColumnMajor y{outputs, batch, outputs * blocks, outputs};
  std::array matrices{w, x, y};
  if (product.direction == Direction::input_grad) matrices = {w, y, x};
  if (product.direction == Direction::weight_grad) matrices = {x, y, w};

  const std::string problem =
      fmt::format("matrix product {} of {} x {} to {}, {} blocks",
                  static_cast<int>(product.direction), batch, inputs, outputs, blocks);
  add_library_call(lowering, task,
                   {problem, suggest(lowering, product.direction, matrices, blocks), product.a(),
                    product.b(), product.out()});
}

LibraryCall pixel_matmul(Lowering& lowering, GemmOperands product) {
  const auto matrix = [&](Value value) {
    const Tensor& tensor = lowering.program[value];
    const int64_t channels = tensor.shape.channels;
    return ColumnMajor{channels, tensor.size() / channels, channels, 0,
                       tensor.element == Tensor::Element::wide};
  };
  const ColumnMajor x = matrix(product.x);
  const ColumnMajor w = matrix(product.w);
  const ColumnMajor y = matrix(product.y);
  std::array matrices{w, x, y};
  if (product.direction == Direction::input_grad) matrices = {w, y, x};
  if (product.direction == Direction::weight_grad) matrices = {x, y, w};
  const std::string problem =
      fmt::format("pixel product {} of {} x {} to {}{}", static_cast<int>(product.direction),
                  x.columns, x.rows, y.rows, w.wide ? ", wide" : "");
  return {problem, suggest(lowering, product.direction, matrices, 1), product.a(), product.b(),
          product.out()};
}

void lower_dense(Lowering& lowering, const Task& task) {
  add_matmul(lowering, task, GemmOperands(task), 1);
}

// The three forms are those of a dense layer and its gradients.
void lower_matmul(Lowering& lowering, const Task& task) {
  using Form = op::Matmul::Form;
  const Op& op = task.ops[0];
  const Form form = op.as<op::Matmul>()->form;
  const auto matrix = [&](Value x) {
    const auto [columns, height, rows] = lowering.shape(x);
    return ColumnMajor{columns, rows, columns, int64_t{rows} * columns};
  };
  Value a = op.inputs[0];
  Value b = op.inputs[1];
  const Value y = op.outputs[0];
  const std::array matrices{matrix(b), matrix(a), matrix(y)};
  Direction direction = form == Form::plain ? Direction::input_grad : Direction::forward;
  if (form == Form::transpose_a) {
    direction = Direction::weight_grad;
    std::swap(a, b);
  }
  const int64_t count = lowering.program[y].rows * lowering.shape(y).height;
  const std::string problem =
      fmt::format("batched matrix product {} of {} and {}, {} times", static_cast<int>(form),
                  to_string(lowering.shape(a)), to_string(lowering.shape(b)), count);
  add_library_call(lowering, task,
                   {problem, suggest(lowering, direction, matrices, count), a, b, y});
}

}  // namespace fastnet::cuda
