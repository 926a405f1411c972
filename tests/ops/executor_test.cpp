// The Executor's protocol: buckets, steps in flight, repeats and profiles.

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/ops/compare.h"
#include "tests/support/catch.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Chain small_network() {
  Chain net({16, 9, 8});
  net.conv(32, square(3, 1, 1)).bias().relu().pool(op::Pool::Kind::max, square(3, 2));
  net.norm(op::Lrn::Kind::channels, 5).dense(48).bias().dropout(0.5F, 2).relu();
  return net.dense(256).bias().relu().dense(10).bias().classify().rough();
}

CompileOptions options_for(const Chain& net, std::vector<Bucket> buckets = {}) {
  return {
      .deterministic = true, .normalization = net.normalization(), .buckets = std::move(buckets)};
}

void check_step(const Target& target, const Chain& net, const Program& program,
                const HostBatch& batch, const StepResult& result) {
  const std::string text = faults(target, net, program, batch, result);
  INFO(text);
  CHECK(text.empty());
}

bool same(const StepReport& a, const StepReport& b) {
  return a.squared_norm == b.squared_norm && a.scores[0].loss == b.scores[0].loss &&
         a.scores[0].errors == b.scores[0].errors;
}

bool same(const StepResult& a, const StepResult& b) {
  return same(a.report, b.report) && a.gradient == b.gradient && a.outputs == b.outputs;
}

}  // namespace

BACKEND_TEST(repeats, "Deterministic steps repeat bit for bit") {
  const Chain net = small_network();
  const Program program = net.program(Mode::train);
  const HostBatch batch = net.make_batch(4, 1);
  Runner runner(target, program, net.weights(), options_for(net));
  const StepResult first = runner.step(batch);
  check_step(target, net, program, batch, first);

  CHECK_FALSE(same(runner.step(net.make_batch(5, 2)), first));
  CHECK(same(runner.step(batch), first));
  CHECK(same(Runner(target, program, net.weights(), options_for(net)).step(batch), first));
}

BACKEND_TEST(fresh_weights, "Every step reads the weights afresh") {
  if (is_tf32(target)) return;
  const Chain first_conv = Chain({3, 12, 10}).conv(32, square(5, 1, 2)).bias();
  for (const Chain& net : {small_network(), first_conv}) {
    for (const Mode mode : {Mode::train, Mode::test}) {
      const Program program = net.program(mode);
      const HostBatch batch = net.make_batch(5, 1);
      Runner runner(target, program, net.weights(2), options_for(net));
      runner.step(batch);
      runner.weights().write(net.weights());
      check_step(target, net, program, batch, runner.step(batch));
      CHECK((runner.weights().read() == net.weights()));
    }
  }
}

BACKEND_TEST(buckets, "A part of a step reads no weights beyond its bucket") {
  if (is_tf32(target)) return;
  const Chain net = small_network();
  const Program program = net.program(Mode::train);
  const std::vector<Bucket> buckets = program.params.buckets(3);
  REQUIRE(buckets.size() == 3);
  const std::vector<double> weights = net.weights();
  Runner runner(target, program, weights, options_for(net, buckets));
  for (const uint64_t seed : {1, 2}) {
    const HostBatch batch = net.make_batch(5, seed);
    const std::vector<double> old_gradient = runner.gradient().read();
    std::vector<double> arrived(weights.size(), kNan);
    runner.weights().write(arrived);
    runner.load(batch);
    for (int b = 0; b < 3; ++b) {
      CHECK((runner.gradient().read() == old_gradient));
      std::copy_n(weights.begin(), buckets[b].end, arrived.begin());
      runner.weights().write(arrived);
      runner.executor().run(b);
    }
    check_step(target, net, program, batch, runner.finish());
  }
}

BACKEND_TEST(gradient_ready, "A bucket is whole once it is said to be ready") {
  if (is_tf32(target)) return;
  const Chain net = small_network();
  const Program program = net.program(Mode::train);
  const std::vector<Bucket> buckets = program.params.buckets(3);
  const DType type = storage_type(target.precision);
  Device& device = target.backend->device();
  const auto queue = device.make_queue();
  Runner runner(target, program, net.weights(), options_for(net, buckets));
  const FlatBuffer sent(device, program.params, type);
  for (const uint64_t seed : {1, 2, 3}) {
    const HostBatch batch = net.make_batch(5, seed);
    runner.start(batch);
    for (int b = static_cast<int>(buckets.size()) - 1; b >= 0; --b) {
      const size_t begin = program.params.byte_offset(buckets[b].begin, type);
      const size_t bytes = program.params.byte_offset(buckets[b].end, type) - begin;
      queue->wait(runner.executor().gradient_ready(b));
      queue->copy(sent.data<std::byte>() + begin, runner.gradient().data<std::byte>() + begin,
                  bytes);
      queue->zero(runner.weights().data<std::byte>() + begin, bytes);  // they are read no more
    }
    queue->synchronize();
    const StepResult result = runner.finish();
    check_step(target, net, program, batch, result);
    CHECK((sent.read() == result.gradient));
    runner.weights().write(net.weights());
  }
}

BACKEND_TEST(in_flight, "Steps in flight are reported in order") {
  if (is_tf32(target)) return;
  const Chain net = small_network();
  Runner runner(target, net.program(Mode::train), net.weights(), options_for(net));
  constexpr int kSteps = 2 * Executor::kMaxStepsInFlight + 1;
  std::vector<HostBatch> batches;
  std::vector<StepReport> alone;
  for (int i = 0; i < kSteps; ++i) {
    batches.push_back(net.make_batch(1 + i % 5, i));
    alone.push_back(runner.step(batches[i]).report);
  }
  for (int started = 0, collected = 0; collected < kSteps; ++collected) {
    while (started < std::min(kSteps, collected + Executor::kMaxStepsInFlight)) {
      runner.start(batches[started++]);
    }
    CHECK(same(runner.executor().collect(), alone[collected]));
  }

  Queue& queue = target.backend->device().main_queue();
  float squared_norm = 0;
  runner.start(batches[0]);
  queue.copy(&squared_norm, runner.executor().squared_norm(), sizeof(float));
  queue.synchronize();
  CHECK(runner.executor().can_collect());
  CHECK(runner.finish().report.squared_norm == squared_norm);
}

BACKEND_TEST(not_finite, "A NaN shows in the norm and does not outlast its step") {
  if (is_tf32(target)) return;
  const Chain net = small_network();
  const Program program = net.program(Mode::train);
  const HostBatch batch = net.make_batch(5, 1);
  std::vector<double> weights = net.weights();
  const ParamInfo& last_bias = program.params.params().back();
  std::fill_n(weights.begin() + last_bias.offset, last_bias.size(), kNan);
  Runner runner(target, program, weights, options_for(net));
  const StepReport report = runner.step(batch).report;
  CHECK_FALSE(std::isfinite(report.squared_norm));
  CHECK(report.scores[0].errors == 5);

  runner.weights().write(net.weights());
  check_step(target, net, program, batch, runner.step(batch));
}

BACKEND_TEST(profile, "A profile accounts for all the arithmetic and harms no later step") {
  if (is_tf32(target)) return;
  const Chain net = small_network();
  const Program program = net.program(Mode::train);
  const HostBatch batch = net.make_batch(5, 1);
  Runner runner(target, program, net.weights(), options_for(net));
  const StepResult before = runner.step(batch);

  runner.start(batch);
  runner.executor().collect();
  double flops = 0;
  for (const TaskProfile& task : runner.executor().profile()) {
    CHECK((!task.name.empty() && task.seconds >= 0 && task.bytes > 0));
    flops += task.flops;
  }
  for (const Op& op : program.ops) flops -= program.flops(op);
  CHECK(flops == 0);
  CHECK(same(runner.step(batch), before));
}
