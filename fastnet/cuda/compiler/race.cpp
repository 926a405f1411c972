#include "fastnet/cuda/compiler/race.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>
#include <limits>
#include <map>

#include "fastnet/core/error.h"
#include "fastnet/core/portable.h"
#include "fastnet/cuda/kernels/fill.h"
#include "fastnet/graph/passes/memory_plan.h"

namespace fastnet::cuda {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// Building a plan loads or compiles its kernel, which takes longer than timing it.
std::vector<std::optional<Algorithm>> build_together(std::span<const Candidate> candidates,
                                                     int gpu) {
  std::vector<std::future<std::optional<Algorithm>>> builds;
  for (const Candidate& candidate : candidates) {
    builds.push_back(std::async(std::launch::async, [&candidate, gpu] {
      FASTNET_CUDA(cudaSetDevice(gpu));
      return candidate();
    }));
  }
  std::vector<std::optional<Algorithm>> built(builds.size());
  std::ranges::transform(builds, built.begin(), [](auto& build) { return build.get(); });
  return built;
}

}  // namespace

Race::Race(Lowering& lowering)
    : lowering_(lowering), stream_(lowering.device.main_queue().stream()) {
  const StepInput full{.batch = {.count = lowering.program.batch_size}};
  input_ = lowering.device.upload(&full, sizeof full);
}

std::optional<Race::Winner> Race::run(const Launch& launch,
                                      const std::vector<Candidate>& candidates,
                                      Clock::time_point deadline) {
  constexpr size_t kBuiltTogether = 4;
  void* workspace = place(launch);
  const Context context{addresses_, stream_, input_.as<StepInput>()};
  const Operands operands = launch.call->operands(context, workspace);

  std::optional<Winner> winner;
  double best_seconds = kNever;
  size_t index = 0;
  while (index < candidates.size() && (!winner || Clock::now() < deadline)) {
    const auto next =
        std::span(candidates).subspan(index, std::min(kBuiltTogether, candidates.size() - index));
    for (const auto& algorithm : build_together(next, lowering_.device.index())) {
      if (algorithm && algorithm->workspace_bytes <= most_workspace(lowering_, *launch.call)) {
        const double time = seconds(launch, *algorithm, operands, best_seconds);
        spdlog::trace("{}: {}, {:.1f} us", launch.name, algorithm->name, time * 1e6);
        if (time < best_seconds) winner = {index, *algorithm};
        best_seconds = std::min(best_seconds, time);
      }
      ++index;
    }
  }
  if (winner) {
    spdlog::debug("{}: chose {}, {:.1f} us, after {} of {}", launch.name, winner->algorithm.name,
                  best_seconds * 1e6, index, candidates.size());
  }
  return winner;
}

void* Race::place(const Launch& launch) {
  std::map<int, size_t> offsets;
  size_t bytes = 0;
  for (const auto* values : {&launch.reads, &launch.writes}) {
    for (const Value value : *values) {
      if (!offsets.emplace(value.id, bytes).second) continue;
      bytes += round_up(lowering_.bytes(value), kArenaAlignment);
    }
  }
  const size_t needed = bytes + most_workspace(lowering_, *launch.call);
  if (needed > memory_.bytes()) {
    memory_ = {};  // first, so that the two never add up
    memory_ = lowering_.device.allocate(needed);
  }
  const DType type = lowering_.compute_type();
  launch_fill_random(memory_.data(), type, static_cast<int64_t>(bytes / size_of(type)), stream_);
  addresses_.assign(lowering_.program.tensors.size(), nullptr);
  for (const auto& [id, offset] : offsets) addresses_[id] = memory_.data() + offset;
  return memory_.data() + bytes;
}

double Race::seconds(const Launch& launch, const Algorithm& algorithm, const Operands& operands,
                     double best_seconds) const {
  constexpr double kFarBehind = 1.5;
  constexpr double kLaunchSeconds = 100e-6;  // what the host's clock adds to a kernel's time
  const auto enqueue = [&] { algorithm.run(operands, stream_); };
  const auto run_once = [&] {
    const Clock::time_point start = Clock::now();
    enqueue();
    lowering_.device.main_queue().synchronize();
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  try {
    // A slow first run may have been loading the kernel, so it gets a second.
    const double limit = kFarBehind * best_seconds + kLaunchSeconds;
    if (run_once() > limit) {
      if (const double again = run_once(); again > limit) return again;
    }
    return time_on_gpu(stream_, enqueue);
  } catch (const Error& error) {
    // Some engines accept a problem and then refuse to run it, or to be captured.
    spdlog::debug("{}: {}: {}", launch.name, algorithm.name, error.what());
    lowering_.device.main_queue().synchronize();
    return kNever;
  }
}

}  // namespace fastnet::cuda
