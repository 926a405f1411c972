#include "fastnet/cuda/compiler/autotune.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>

#include "fastnet/core/error.h"
#include "fastnet/cuda/kernels/epilogue.h"
#include "fastnet/cuda/kernels/fill.h"
#include "fastnet/cuda/runtime/libraries.h"
#include "fastnet/graph/tuning_cache.h"

namespace fastnet::cuda {
namespace {

class Tuner {
 public:
  Tuner(Lowering& lowering, const Task& task, const LibraryCall& call)
      : lowering_(lowering), task_(task), call_(call) {
    if (const Op* bias = task.find<op::Bias>()) {
      bias_ = bias->inputs[1];
      epilogue_ = task.find<op::Relu>() != nullptr ? Epilogue::bias_relu : Epilogue::bias;
    }
    candidates_ = call.candidates(epilogue_);
    if (bias_) add_unfused_candidates();
  }

  Value bias() const { return bias_; }

  Algorithm choose() {
    if (lowering_.options.deterministic) return first_usable();

    const TuningCache cache(fmt::format(
        "{}; {} SMs; {}; {}; precision {}; epilogue {}", lowering_.device.properties().name,
        lowering_.multiprocessors(), Libraries::versions(), call_.problem,
        static_cast<int>(lowering_.options.precision), static_cast<int>(epilogue_)));
    if (auto algorithm = recall(cache)) return *algorithm;
    // Ranks take turns, so that each is timed alone and the later ones find the answer.
    const TuningCache::Turn turn = cache.wait_for_turn();
    if (auto algorithm = recall(cache)) return *algorithm;
    auto [index, algorithm] = fastest();
    cache.store({index, algorithm.name});
    return algorithm;
  }

 private:
  // The library's kernels without an epilogue, each followed by our own.
  void add_unfused_candidates() {
    ElementwiseEpilogue epilogue = make_epilogue(lowering_, task_, task_.ops);
    plan_grid(epilogue, lowering_.multiprocessors(), false);
    for (const Candidate& plain : call_.candidates(Epilogue::none)) {
      candidates_.emplace_back([plain, epilogue] {
        std::optional<Algorithm> algorithm = plain();
        if (!algorithm) return algorithm;
        algorithm->name += ", then the bias";
        algorithm->run = [epilogue, run = algorithm->run](const Operands& o, cudaStream_t stream) {
          run(o, stream);
          launch_bias_in_place(epilogue, o.out, o.bias, stream);
        };
        return algorithm;
      });
    }
  }

  std::optional<Algorithm> recall(const TuningCache& cache) const {
    const std::optional<TuningChoice> choice = cache.find();
    if (!choice || choice->index >= candidates_.size()) return std::nullopt;
    std::optional<Algorithm> algorithm = candidates_[choice->index]();
    return algorithm && algorithm->name == choice->name ? algorithm : std::nullopt;
  }

  // The first within the usual workspace, or else the first.
  Algorithm first_usable() const {
    std::optional<Algorithm> greedy;
    for (const Candidate& candidate : candidates_) {
      std::optional<Algorithm> algorithm = candidate();
      if (algorithm && algorithm->workspace_bytes <= most_workspace()) return *algorithm;
      if (!greedy) greedy = algorithm;
    }
    if (!greedy) fail();
    return *greedy;
  }

  std::pair<size_t, Algorithm> fastest() const {
    const NvtxRange range("tuning");
    const Buffer a = random(call_.a);
    const Buffer b = random(call_.b);
    const Buffer bias = random(bias_);
    const Buffer out = random(call_.out);
    const Buffer workspace = lowering_.device.allocate(most_workspace());
    const Operands operands{a.data(), b.data(), bias.data(), out.data(), workspace.data()};

    std::pair<size_t, Algorithm> best;
    double best_seconds = std::numeric_limits<double>::infinity();
    for (size_t i = 0; i < candidates_.size(); ++i) {
      const std::optional<Algorithm> algorithm = candidates_[i]();
      if (!algorithm || algorithm->workspace_bytes > most_workspace()) continue;
      const double seconds = time(*algorithm, operands);
      if (seconds >= best_seconds) continue;
      best_seconds = seconds;
      best = {i, *algorithm};
    }
    if (!best.second.run) return {candidates_.size(), first_usable()};
    spdlog::debug("{}: chose {}, {:.1f} us", task_.name(), best.second.name, best_seconds * 1e6);
    return best;
  }

  double time(const Algorithm& algorithm, const Operands& operands) const {
    try {
      const double seconds = time_on_gpu(stream(), [&] { algorithm.run(operands, stream()); });
      spdlog::trace("{}: {}, {:.1f} us, {} bytes", task_.name(), algorithm.name, seconds * 1e6,
                    algorithm.workspace_bytes);
      return seconds;
    } catch (const Error& error) {
      // Some engines accept a problem and then refuse to run it, or to be captured.
      spdlog::debug("{}: {}: {}", task_.name(), algorithm.name, error.what());
      lowering_.device.main_queue().synchronize();
      return std::numeric_limits<double>::infinity();
    }
  }

  Buffer random(Value like) const {
    if (!like) return {};
    Buffer buffer = lowering_.device.allocate(lowering_.bytes(like));
    launch_fill_random(buffer.data(), lowering_.type(like), lowering_.program[like].size(),
                       stream());
    return buffer;
  }

  size_t most_workspace() const {
    return std::max(kMostWorkspaceBytes, lowering_.bytes(call_.out));
  }
  cudaStream_t stream() const { return lowering_.device.main_queue().stream(); }

  [[noreturn]] void fail() const {
    throw Error(
        fmt::format("{}: {} offer no kernel for {}; try another --precision or --device cpu",
                    task_.name(), Libraries::versions(), call_.problem));
  }

  Lowering& lowering_;
  const Task& task_;
  const LibraryCall& call_;
  Value bias_;
  Epilogue epilogue_ = Epilogue::none;
  std::vector<Candidate> candidates_;
};

}  // namespace

void add_library_call(Lowering& lowering, const Task& task, const LibraryCall& call) {
  Tuner tuner(lowering, task, call);
  const Algorithm algorithm = tuner.choose();
  const Value workspace = algorithm.workspace_bytes == 0
                              ? Value{}
                              : lowering.temporary(static_cast<int64_t>(algorithm.workspace_bytes),
                                                   {}, Tensor::Element::byte);
  const auto run = [=, a = call.a, b = call.b, bias = tuner.bias(),
                    out = call.out](const Context& c) {
    algorithm.run({c.at(a), c.at(b), c.at(bias), c.at(out), c.at(workspace)}, c.stream);
  };
  const Op& op = task.ops[0];
  const bool weight_grad = op.is<op::ConvWgrad>() || op.is<op::DenseWgrad>();
  lowering.add({task.name(),
                weight_grad ? Lane::weights : Lane::main,
                {call.a, call.b, tuner.bias()},
                {call.out, workspace},
                run,
                lowering.program.flops(op)});
}

}  // namespace fastnet::cuda
