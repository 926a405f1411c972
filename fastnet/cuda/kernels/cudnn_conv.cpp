#include "fastnet/cuda/kernels/cudnn_conv.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "fastnet/cuda/kernels/cudnn_descriptor.h"

namespace fastnet::cuda {
namespace {

constexpr size_t kFavouriteEngines = 2;
constexpr size_t kEnoughEngines = 8;  // with fewer, the slow but general ones are added

// Tensors' ids within a graph.
enum Id : int64_t { kA = 1, kB, kOut, kBias, kProduct, kBiased };

Descriptor tensor(Id id, int64_t rows, Shape shape, DType type) {
  const bool between_ops = id == kProduct || id == kBiased;
  const int64_t channels = shape.channels;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, int64_t{id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           type == DType::bf16 && !between_ops ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS,
           std::vector<int64_t>{rows, channels, shape.height, shape.width})
      .set(CUDNN_ATTR_TENSOR_STRIDES,
           std::vector<int64_t>{shape.size(), 1, channels * shape.width, channels})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{32})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, between_ops)
      .finalize();
}

Descriptor geometry(const Window& window) {
  const auto pair = [](Extent e) { return std::vector<int64_t>{e.height, e.width}; };
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, pair(window.padding))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, pair(window.padding))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, pair(window.dilation))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, pair(window.stride))
      .finalize();
}

// cuDNN infers the groups from the filter's depth.
Descriptor convolution(const ConvProblem& p, Id out, DType type) {
  const Shape filter{p.x.channels / p.groups, p.window.size.height, p.window.size.width};
  const auto x = [&](Id id) { return tensor(id, p.batch, p.x, type); };
  const auto w = [&](Id id) { return tensor(id, p.y.channels, filter, type); };
  const auto y = [&](Id id) { return tensor(id, p.batch, p.y, type); };
  if (p.direction == Direction::forward) {
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x(kA))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w(kB))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y(out))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, geometry(p.window))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  }
  if (p.direction == Direction::input_grad) {
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, y(kA))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, w(kB))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, x(out))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, geometry(p.window))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  }
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, x(kA))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, y(kB))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, w(out))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, geometry(p.window))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

// Not yet finalized, since an addition takes one more operand.
Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor& y) {
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
           Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
               .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
               .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
               .finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
}

std::vector<Descriptor> operations(const ConvProblem& p, Epilogue epilogue, DType type) {
  if (epilogue == Epilogue::none) return {convolution(p, kOut, type)};
  const auto y = [&](Id id) { return tensor(id, p.batch, p.y, type); };
  const bool relu = epilogue == Epilogue::bias_relu;
  std::vector ops{
      convolution(p, kProduct, type),
      pointwise(CUDNN_POINTWISE_ADD, y(kProduct), y(relu ? kBiased : kOut))
          .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, tensor(kBias, 1, {p.y.channels}, type))
          .finalize()};
  if (relu) ops.push_back(pointwise(CUDNN_POINTWISE_RELU_FWD, y(kBiased), y(kOut)).finalize());
  return ops;
}

bool is_allowed(const Descriptor& engine, const CompileOptions& options) {
  const auto notes = engine.values<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      // With fp32 tensors, tensor cores mean tf32.
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return options.precision == Precision::fp32;
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return options.deterministic;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD: return true;
      default: return false;
    }
  });
}

bool is_compiled_at_run_time(const Descriptor& engine) {
  const auto notes = engine.values<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

// "cuDNN engine 7 k2=1 k5=3"
std::string config_name(const Descriptor& config, const Descriptor& engine) {
  std::set<std::string> knobs;
  for (const Descriptor& knob :
       config.parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                    CUDNN_KNOB_TYPE_COUNTS)) {
    const auto type = knob.values<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE,
                                                          CUDNN_TYPE_KNOB_TYPE, 1);
    knobs.insert(fmt::format(" k{}={}", static_cast<int>(type.at(0)),
                             knob.integer(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE)));
  }
  std::string name = fmt::format("cuDNN engine {}", engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  for (const std::string& knob : knobs) name += knob;
  return name;
}

std::optional<Algorithm> build(cudnnHandle_t handle, const Descriptor& config,
                               const std::string& name, bool has_bias) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  if (!plan.try_finalize()) return std::nullopt;

  const auto run = [=](const Operands& o, cudaStream_t stream) {
    std::vector<int64_t> ids{kA, kB, kOut};
    std::vector<void*> addresses{o.a, o.b, o.out};
    if (has_bias) {
      ids.push_back(kBias);
      addresses.push_back(o.bias);
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, o.workspace)
        .finalize();
    FASTNET_CUDA(cudnnSetStream(handle, stream));
    FASTNET_CUDA(cudnnBackendExecute(handle, plan.get(), pack.get()));
  };
  return Algorithm{
      name, static_cast<size_t>(plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)), run};
}

std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  constexpr int kMost = 48;
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristic.try_finalize()) return {};
  return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMost);
}

}  // namespace

std::string ConvProblem::describe() const {
  const auto pair = [](Extent e) { return fmt::format("{}x{}", e.height, e.width); };
  return fmt::format(
      "convolution {} of {} x {} to {}, filter {}, stride {}, padding {}, dilation {}, {} groups",
      static_cast<int>(direction), batch, to_string(x), to_string(y), pair(window.size),
      pair(window.stride), pair(window.padding), pair(window.dilation), groups);
}

std::vector<Candidate> cudnn_candidates(Libraries& libraries, const ConvProblem& problem,
                                        Epilogue epilogue, const CompileOptions& options) {
  cudnnHandle_t handle = libraries.cudnn();
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS,
           operations(problem, epilogue, storage_type(options.precision)));
  const bool fused = epilogue != Epilogue::none;
  if (!fused) {
    graph.finalize();
  } else if (!graph.try_finalize()) {
    return {};
  }

  std::vector<Candidate> candidates;
  std::set<std::string> names;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (mode == CUDNN_HEUR_MODE_FALLBACK && (fused || candidates.size() >= kEnoughEngines)) break;
    for (const Descriptor& config : suggestions(graph, mode)) {
      const Descriptor engine =
          config.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      const std::string name = config_name(config, engine);
      if (!is_allowed(engine, options) || !names.insert(name).second) continue;
      // Compiling takes about a second, so only the heuristic's favourites are worth it.
      if (is_compiled_at_run_time(engine) && candidates.size() >= kFavouriteEngines) continue;
      candidates.emplace_back([=] { return build(handle, config, name, fused); });
    }
  }
  return candidates;
}

}  // namespace fastnet::cuda
