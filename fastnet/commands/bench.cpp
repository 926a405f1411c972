#include "fastnet/commands/bench.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "fastnet/cluster/client.h"
#include "fastnet/cluster/job.h"
#include "fastnet/cluster/topology.h"
#include "fastnet/config/layout.h"
#include "fastnet/net/plugin.h"
#include "fastnet/runtime/process.h"

namespace fastnet {
namespace {

struct Totals {
  int64_t steps = 0;
  int64_t samples = 0;
  int64_t rejected = 0;
  int64_t staleness = 0;
  std::map<int, int64_t> device_bytes;  // by rank

  void add(const training::StepResult& result) {
    steps += result.steps;
    samples += result.stats.samples;
    rejected += result.applied() ? 0 : 1;
    staleness += result.staleness * result.steps;
    device_bytes[result.rank] = result.stats.memory.device;
  }
  double per_step(auto total) const {
    return static_cast<double>(total) / static_cast<double>(steps);
  }
};

training::JobSpec bench_spec(TrainOptions options, int classes) {
  constexpr int64_t kEndlessEpochs = 1'000'000;
  options.epochs = kEndlessEpochs;
  load_plugins(options.network.plugins);
  NetworkSource source = read_network_source(options.network.path, options.network.layer_params);
  source.overrides = options.network.overrides;
  if (!options.data.empty())
    return training::make_job_spec(options, source, training::open_training_data(options));
  const std::optional<Shape> input = training::input_of(options);
  if (!input || classes < 0) {
    throw InputError("random data needs --input CxHxW and --classes N; pass both, or --data");
  }
  // The network refuses an absurd size by name, so it goes before the data takes any memory.
  const Network checked(source, {.input = *input, .classes = classes});
  constexpr int64_t kSamples = 1 << 20;
  const int64_t samples = round_up(kSamples, options.batch_size * dist::mpi::size());
  return training::make_job_spec(options, source, data::random_data(*input, classes, samples));
}

// Returns the seconds per step, up to the end of the last update.
double time_steps(training::Strategy& strategy, int64_t steps) {
  const double start = dist::now_seconds();
  const int64_t first = strategy.step();
  while (strategy.step() < first + steps) strategy.advance();
  strategy.synchronize();
  return (dist::now_seconds() - start) / static_cast<double>(strategy.step() - first);
}

// Warms up, and returns how many steps fill a round: a whole number for each worker.
int64_t steps_per_round(training::Strategy& strategy, int workers, double round_seconds) {
  for (int64_t turns = 1;; turns *= 2) {
    const double turn_seconds = time_steps(strategy, turns * workers) * workers;
    if (turn_seconds * static_cast<double>(turns) < round_seconds / 2) continue;
    return workers * std::llround(std::ceil(round_seconds / turn_seconds));
  }
}

void measure(training::Strategy& strategy, int streams, Totals& totals, const BenchOptions& options,
             BenchResult& result) {
  time_steps(strategy, 1);
  result.first_step_seconds = seconds_since_start();
  const int64_t steps = steps_per_round(strategy, streams, options.seconds / options.rounds);

  totals = {};
  const std::vector<training::ShardAck> before = strategy.stats().masters;
  for (int round = 0; round < options.rounds; ++round) {
    result.rounds_ms.push_back(1e3 * time_steps(strategy, steps));
  }
  std::vector<double> sorted = result.rounds_ms;
  std::ranges::sort(sorted);
  result.ms_per_step = (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  result.images_per_second = totals.per_step(totals.samples) / result.ms_per_step * 1e3;
  result.steps = totals.steps;
  result.rejected_updates = totals.rejected;
  result.staleness = totals.per_step(totals.staleness);
  result.loop = strategy.stats();
  for (size_t k = 0; k < before.size(); ++k) {
    const training::ShardAck& after = result.loop.masters[k];
    const double in = totals.per_step(after.bytes_in - before[k].bytes_in);
    const double out = totals.per_step(after.bytes_out - before[k].bytes_out);
    result.master_bytes_per_step = std::max(result.master_bytes_per_step, in + out);
    result.upload_bytes_per_step += in;
    totals.device_bytes[static_cast<int>(k)] = static_cast<int64_t>(after.device_bytes);
  }
}

BenchResult lead(cluster::Coordinator& coordinator, const TrainOptions& options,
                 const BenchOptions& bench_options) {
  training::JobSpec spec = bench_spec(options, bench_options.classes);
  log_remarks(spec.network);
  cluster::log_placement(coordinator.ranks());
  training::choose_layout(spec, coordinator.ranks());
  coordinator.set_node_masters(spec.node_masters);
  Backend& backend = coordinator.assign_roles(spec.first_worker());
  Device& device = backend.device();
  const CompileOptions compile =
      training::job_compile_options(options.job.compute, coordinator.ranks(), backend);
  training::Parameters parameters(spec, coordinator, backend, compile.precision);
  parameters.set(0, spec.network.initial_weights(options.seed));
  parameters.begin({});

  Totals totals;
  const std::unique_ptr<training::Strategy> strategy =
      training::make_strategy({spec,
                               coordinator,
                               backend,
                               compile,
                               parameters,
                               {},
                               spec.planned_steps(),
                               [&totals](const training::StepResult& step) { totals.add(step); }});
  BenchResult result{.workers = spec.workers(),
                     .device = device.description(),
                     .precision = to_string(compile.precision),
                     .rule = to_string(parameters.optimizer().policy().rule),
                     .libraries = backend.libraries()};
  const auto crop = spec.network.input_settings().crop;
  if (crop && *crop != spec.preprocessing.augmentation.crop && options.crop.empty()) {
    result.left_out = "the .cfg's crop=" + to_string(*crop) + "; pass --crop or --data to time it";
  }
  if (coordinator.size() > 1) result.libraries += ", " + dist::mpi::library();
  measure(*strategy, spec.gradient_streams(), totals, bench_options, result);
  result.steps_per_update =
      static_cast<double>(strategy->step()) /
      static_cast<double>(std::max<int64_t>(1, parameters.optimizer().updates(strategy->step())));

  totals.device_bytes[0] = static_cast<int64_t>(device.peak_bytes());
  for (const auto& [rank, bytes] : totals.device_bytes) {
    result.peak_device_bytes = std::max(result.peak_device_bytes, bytes);
    result.total_device_bytes += bytes;
  }
  if (bench_options.profile) result.profile = strategy->profile();
  return result;
}

}  // namespace

std::optional<BenchResult> bench(const TrainOptions& options, const BenchOptions& bench_options) {
  validate(options);
  if (bench_options.rounds < 1 || bench_options.seconds <= 0) {
    throw InputError("--rounds and --seconds must be above 0");
  }
  std::optional<BenchResult> result;
  cluster::run_job(
      training::job_for(options),
      [&](cluster::Coordinator& coordinator) {
        result = lead(coordinator, options, bench_options);
      },
      [&](cluster::Client& client) { training::follow(client, options); });
  return result;
}

}  // namespace fastnet
