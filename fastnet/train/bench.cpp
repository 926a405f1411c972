#include "fastnet/train/bench.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "fastnet/train/placement_log.h"
#include "fastnet/train/process.h"
#include "fastnet/train/uplink.h"

namespace fastnet {
namespace {

struct Totals {
  int64_t steps = 0;
  int64_t samples = 0;
  int64_t rejected = 0;
  int64_t staleness = 0;
  std::map<int, int64_t> device_bytes;  // by rank

  void add(const StepResult& result) {
    ++steps;
    samples += result.trailer.samples;
    rejected += result.applied() ? 0 : 1;
    staleness += result.staleness;
    device_bytes[result.rank] = result.trailer.memory.device;
  }
  double per_step(auto total) const {
    return static_cast<double>(total) / static_cast<double>(steps);
  }
};

Plan plan_bench(TrainOptions options, int classes) {
  constexpr int64_t kEndlessEpochs = 1'000'000;
  options.epochs = kEndlessEpochs;
  load_plugins(options.network.plugins);
  const NetworkSource source =
      read_network_source(options.network.path, options.network.layer_params);
  if (!options.data.empty()) return make_plan(options, source, open_training_data(options));
  const std::optional<Shape> input = input_of(options);
  if (!input || classes < 0) {
    throw InputError("random data needs --input CxHxW and --classes N; pass both, or --data");
  }
  // The network refuses an absurd size by name, so it goes before the data takes any memory.
  const Network checked(source, {.input = *input, .classes = classes});
  return make_plan(options, source, noise_data(*input, classes, options.batch_size));
}

// Returns the seconds per step, up to the end of the last update.
double time_steps(Loop& loop, int64_t steps) {
  const double start = dist::now_seconds();
  const int64_t last = loop.server().step() + steps;
  while (loop.server().step() < last) loop.advance();
  loop.settle();
  return (dist::now_seconds() - start) / static_cast<double>(steps);
}

// Warms up, and returns how many steps fill a round: a whole number for each worker.
int64_t steps_per_round(Loop& loop, int workers, double round_seconds) {
  for (int64_t turns = 1;; turns *= 2) {
    const double turn_seconds = time_steps(loop, turns * workers) * workers;
    if (turn_seconds * static_cast<double>(turns) < round_seconds / 2) continue;
    return workers * std::llround(std::ceil(round_seconds / turn_seconds));
  }
}

void measure(Loop& loop, Totals& totals, const BenchOptions& options, BenchResult& result) {
  time_steps(loop, 1);
  result.first_step_seconds = seconds_since_start();
  const int64_t steps = steps_per_round(loop, result.workers, options.seconds / options.rounds);

  totals = {};
  const size_t bytes_before = loop.facts().master_bytes;
  for (int round = 0; round < options.rounds; ++round) {
    result.rounds_ms.push_back(1e3 * time_steps(loop, steps));
  }
  std::vector<double> sorted = result.rounds_ms;
  std::ranges::sort(sorted);
  result.ms_per_step = (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  result.images_per_second = totals.per_step(totals.samples) / result.ms_per_step * 1e3;
  result.steps = totals.steps;
  result.rejected_updates = totals.rejected;
  result.staleness = totals.per_step(totals.staleness);
  result.loop = loop.facts();
  result.master_bytes_per_step = totals.per_step(result.loop.master_bytes - bytes_before);
}

BenchResult lead(Crew& crew, const TrainOptions& options, const BenchOptions& bench_options) {
  if (bench_options.profile && crew.size() > 0) {
    throw InputError("--profile times the ops of one rank; run it without mpirun");
  }
  const Plan plan = plan_bench(options, bench_options.classes);
  log_remarks(plan.network);
  log_placement(crew.ranks());
  Device& device = crew.backend().device();
  const CompileOptions compile = job_compile_options(plan, crew);
  optim::Optimizer optimizer = make_optimizer(plan, crew, compile.precision);
  upload(device, optimizer.weights(), plan.network.initial_weights(options.seed));

  Totals totals;
  const std::unique_ptr<Loop> loop = make_loop(
      {plan, crew, compile, optimizer, {}, plan.planned_steps(), [&totals](const StepResult& step) {
         totals.add(step);
       }});
  BenchResult result{.workers = std::max(1, crew.size()),
                     .device = device.description(),
                     .precision = to_string(compile.precision),
                     .rule = to_string(optimizer.policy().rule),
                     .libraries = crew.backend().libraries()};
  if (crew.size() > 0) result.libraries += ", " + dist::mpi::library();
  measure(*loop, totals, bench_options, result);

  totals.device_bytes[0] = static_cast<int64_t>(device.peak_bytes());
  for (const auto& [rank, bytes] : totals.device_bytes) {
    result.peak_device_bytes = std::max(result.peak_device_bytes, bytes);
    result.total_device_bytes += bytes;
  }
  if (bench_options.profile) result.profile = loop->profile();
  return result;
}

}  // namespace

std::optional<BenchResult> bench(const TrainOptions& options, const BenchOptions& bench_options) {
  validate(options);
  if (bench_options.rounds < 1 || bench_options.seconds <= 0) {
    throw InputError("--rounds and --seconds must be above 0");
  }
  std::optional<BenchResult> result;
  run_job(
      options.job, [&](Crew& crew) { result = lead(crew, options, bench_options); },
      [&](Uplink& uplink) { run_worker(uplink, options); });
  return result;
}

}  // namespace fastnet
