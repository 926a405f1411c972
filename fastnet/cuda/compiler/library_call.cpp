// Adds the launches whose kernel autotune() chooses later.

#include <fmt/core.h>

#include "fastnet/cuda/compiler/autotune.h"
#include "fastnet/cuda/kernels/epilogue.h"

namespace fastnet::cuda {
namespace {

std::vector<Candidate> followed_by(std::vector<Candidate> candidates, const Algorithm& next) {
  for (Candidate& candidate : candidates) {
    candidate = [plain = candidate, next] {
      std::optional<Algorithm> algorithm = plain();
      if (!algorithm) return algorithm;
      algorithm->name += ", then " + next.name;
      algorithm->run = [next, run = algorithm->run](const Operands& o, cudaStream_t stream) {
        run(o, stream);
        next.run(o, stream);
      };
      return algorithm;
    };
  }
  return candidates;
}

// Launches of one problem share the winner, but each has its own copy of our kernels.
Candidate own_candidate(Algorithm algorithm, size_t index) {
  algorithm.run = [index](const Operands& o, cudaStream_t stream) {
    o.call->ours[index].run(o, stream);
  };
  return [algorithm] { return algorithm; };
}

void run_then(const Operands& o, cudaStream_t /*stream*/) { o.call->then(*o.context); }

}  // namespace

std::vector<Candidate> interleaved(const std::vector<Candidate>& first,
                                   const std::vector<Candidate>& second) {
  std::vector<Candidate> all;
  for (size_t i = 0; i < first.size() || i < second.size(); ++i) {
    if (i < first.size()) all.push_back(first[i]);
    if (i < second.size()) all.push_back(second[i]);
  }
  return all;
}

void add_library_call(Lowering& lowering, Launch launch, const LibraryCall& call) {
  launch.reads.insert(launch.reads.end(), {call.a, call.b, call.bias});
  launch.writes.push_back(call.out);
  LibraryCall whole = call;
  for (const Algorithm& own : call.ours) whole.problem += "; " + own.name;
  whole.candidates = [call](Epilogue epilogue) {
    std::vector<Candidate> all = call.candidates(epilogue);
    if (call.then) all = followed_by(all, {"a pass", 0, run_then});
    for (size_t i = call.ours.size(); i-- > 0;)
      all.insert(all.begin(), own_candidate(call.ours[i], i));
    return all;
  };
  launch.call = std::make_shared<LibraryCall>(whole);
  lowering.add(std::move(launch));
}

void add_library_call(Lowering& lowering, const Task& task, const LibraryCall& call) {
  LibraryCall whole = call;
  if (const Op* bias = task.find<op::Bias>()) {
    const Epilogue fused = task.find<op::Relu>() != nullptr ? Epilogue::bias_relu : Epilogue::bias;
    ElementwiseEpilogue epilogue = make_epilogue(lowering, task, task.ops);
    plan_grid(epilogue, lowering.multiprocessors(), false);
    const Algorithm add_bias{"the bias", 0, [epilogue](const Operands& o, cudaStream_t stream) {
                               launch_bias_in_place(epilogue, o.out, o.bias, stream);
                             }};
    whole.bias = bias->inputs[1];
    whole.problem += fmt::format("; epilogue {}", static_cast<int>(fused));
    whole.candidates = [=, of = call.candidates](Epilogue /*none*/) {
      return interleaved(of(fused), followed_by(of(Epilogue::none), add_bias));
    };
  }
  const Op& op = task.ops[0];
  const bool weight_grad = op.is<op::ConvWgrad>() || op.is<op::DenseWgrad>();
  add_library_call(lowering,
                   Launch{.name = task.name(),
                          .lane = weight_grad ? Lane::weights : Lane::main,
                          .flops = lowering.program.flops(op)},
                   whole);
}

}  // namespace fastnet::cuda
