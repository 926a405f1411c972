#include "fastnet/cuda/compiler/autotune.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "fastnet/core/error.h"
#include "fastnet/core/log.h"
#include "fastnet/cuda/compiler/race.h"
#include "fastnet/cuda/runtime/libraries.h"
#include "fastnet/graph/tuning_budget.h"
#include "fastnet/graph/tuning_cache.h"

namespace fastnet::cuda {
namespace {

using Seconds = std::chrono::duration<double>;

// What one or more launches have in common.
struct Problem {
  std::vector<Launch*> launches;
  double weight = 0;  // in proportion to their share of the step, roughly
  std::optional<Algorithm> chosen;

  const Launch& launch() const { return *launches[0]; }
  std::vector<Candidate> candidates() const { return launch().call->candidates(Epilogue::none); }
};

// The heaviest first.
std::vector<Problem> find_problems(Lowering& lowering) {
  constexpr double kFlopsPerByte = 200;  // that take a GPU the same time
  std::map<std::string, Problem> by_name;
  for (Launch& launch : lowering.launches) {
    if (!launch.call) continue;
    Problem& problem = by_name[launch.call->problem];
    problem.launches.push_back(&launch);
    problem.weight += launch.flops / kFlopsPerByte;
    for (const Value value : {launch.call->a, launch.call->b, launch.call->out}) {
      problem.weight += static_cast<double>(lowering.bytes(value));
    }
  }
  std::vector<Problem> problems;
  problems.reserve(by_name.size());
  for (auto& [name, problem] : by_name) problems.push_back(std::move(problem));
  std::ranges::stable_sort(problems, std::greater{}, &Problem::weight);
  return problems;
}

// The first within the usual workspace, or else the first.
Algorithm first_usable(const Lowering& lowering, const Problem& problem) {
  const LibraryCall& call = *problem.launch().call;
  std::optional<Algorithm> greedy;
  for (const Candidate& candidate : problem.candidates()) {
    std::optional<Algorithm> algorithm = candidate();
    if (algorithm && algorithm->workspace_bytes <= most_workspace(lowering, call)) {
      return *algorithm;
    }
    if (!greedy) greedy = algorithm;
  }
  if (greedy) return *greedy;
  throw Error(fmt::format("{}: {} offer no kernel for {}; try another --precision or --device cpu",
                          problem.launch().name, Libraries::versions(), call.problem));
}

class Tuner {
 public:
  explicit Tuner(Lowering& lowering) : lowering_(lowering), seconds_(tuning_seconds()) {}

  void choose(std::vector<Problem>& problems) {
    std::vector<Problem*> open;
    for (Problem& problem : problems) {
      if (!recall(problem)) open.push_back(&problem);
    }
    if (open.empty()) return;

    // Ranks on one GPU take turns, so that each is timed alone and the later find the answers.
    const NvtxRange range("tuning");
    const auto& uuid = lowering_.device.properties().uuid.bytes;
    const TuningCache::Turn turn = cache(*open[0]).wait_for_gpu({uuid, sizeof uuid});
    start_ = last_report_ = Race::Clock::now();
    Race race(lowering_);
    TuningBudget budget(seconds_);
    for (const Problem* problem : open) budget.add(problem->weight);

    // Ranks on other GPUs share the work: each passes over what another is at, and comes back.
    size_t done = 0;
    for (const bool wait : {false, true}) {
      for (Problem* problem : open) {
        if (problem->chosen) continue;
        const TuningCache::Turn claim = cache(*problem).claim(wait);
        if (claim.is_taken() && !wait) continue;
        const double share = budget.take(problem->weight, elapsed());
        if (!recall(*problem)) tune(*problem, race, share);
        report(++done, open.size());
      }
    }
  }

 private:
  TuningCache cache(const Problem& problem) const {
    return TuningCache(fmt::format("{}; {} SMs; {}; {}; precision {}; budget {} s",
                                   lowering_.device.properties().name, lowering_.multiprocessors(),
                                   Libraries::versions(), problem.launch().call->problem,
                                   static_cast<int>(lowering_.options.precision), seconds_));
  }

  bool recall(Problem& problem) const {
    const std::optional<TuningChoice> choice = cache(problem).find();
    if (!choice) return false;
    const std::vector<Candidate> candidates = problem.candidates();
    if (choice->index >= candidates.size()) return false;
    const std::optional<Algorithm> algorithm = candidates[choice->index]();
    if (algorithm && algorithm->name == choice->name) problem.chosen = algorithm;
    return problem.chosen.has_value();
  }

  void tune(Problem& problem, Race& race, double seconds) const {
    const auto deadline =
        Race::Clock::now() + std::chrono::duration_cast<Race::Clock::duration>(Seconds(seconds));
    const auto winner = race.run(problem.launch(), problem.candidates(), deadline);
    problem.chosen = winner ? winner->algorithm : first_usable(lowering_, problem);
    if (winner) cache(problem).store({winner->index, winner->algorithm.name});
  }

  double elapsed() const { return Seconds(Race::Clock::now() - start_).count(); }

  void report(size_t done, size_t count) {
    constexpr Seconds kBetweenLines{3};
    const std::string text = fmt::format("tuning kernels: {} of {} shapes", done, count);
    if (log::on_terminal()) {
      log::status(done < count ? text : "");
    } else if (done < count && Race::Clock::now() - last_report_ > kBetweenLines) {
      log::info("{}", text);
      last_report_ = Race::Clock::now();
    }
    if (done == count && elapsed() > 1) {
      log::info("tuned the kernels of {} shapes in {:.1f} s", count, elapsed());
    }
  }

  Lowering& lowering_;
  double seconds_;
  Race::Clock::time_point start_;
  Race::Clock::time_point last_report_;
};

void bind_algorithm(Lowering& lowering, Launch& launch, const Algorithm& algorithm) {
  Value workspace;
  if (algorithm.workspace_bytes > 0) {
    workspace = lowering.temporary(static_cast<int64_t>(algorithm.workspace_bytes), {},
                                   Tensor::Element::byte);
    launch.writes.push_back(workspace);
  }
  launch.run = [=, call = std::move(launch.call)](const Context& c) {
    algorithm.run(call->operands(c, c.at(workspace)), c.stream);
  };
}

}  // namespace

size_t most_workspace(const Lowering& lowering, const LibraryCall& call) {
  return std::max(kMostWorkspaceBytes, lowering.bytes(call.out));
}

void autotune(Lowering& lowering) {
  std::vector<Problem> problems = find_problems(lowering);
  if (lowering.options.deterministic) {
    for (Problem& problem : problems) problem.chosen = first_usable(lowering, problem);
  } else {
    Tuner(lowering).choose(problems);
  }
  for (const Problem& problem : problems) {
    for (Launch* launch : problem.launches) bind_algorithm(lowering, *launch, *problem.chosen);
  }
}

}  // namespace fastnet::cuda
