#include <cmath>
#include <vector>

#include "fastnet/core/error.h"
#include "fastnet/core/random.h"
#include "fastnet/cpu/backend.h"
#include "fastnet/optim/lr_schedule.h"
#include "fastnet/optim/optimizer.h"
#include "tests/support/catch.h"

namespace fastnet::optim {
namespace {

using Kind = Schedule::Kind;

constexpr double kRate = 0.1;
constexpr double kMomentum = 0.9;
constexpr double kDecay = 0.01;
constexpr int kSteps = 40;

// An optimizer of one weight, which starts at 1.
class OneWeight {
 public:
  OneWeight(const Policy& policy, int workers, int period = 1, bool frozen = false)
      : optimizer_(*backend_, layout(period, frozen), Precision::fp32, policy, workers, kSteps) {
    *optimizer_.weights() = 1;
    for (int worker = 0; worker < workers; ++worker) optimizer_.mark_seen(worker, queue());
  }

  double step(double gradient, int worker = 0) {
    std::vector<float> flat(optimizer_.params().size());
    flat[0] = static_cast<float>(gradient);
    Update update = optimizer_.begin_update(worker, steps_++);
    update.gradient = flat.data();
    update.known_squared_norm = flat[0] * flat[0];
    optimizer_.apply(update, optimizer_.params().whole(), queue());
    optimizer_.observe(update.known_squared_norm);
    return *optimizer_.weights();
  }

 private:
  static ParamLayout layout(int period, bool frozen) {
    const Learning learning{{Kind::linear, kRate, 10}, kMomentum, kDecay, period};
    return ParamLayout({{.name = "w", .dims = {1}, .learning = learning, .frozen = frozen}});
  }
  Queue& queue() { return backend_->device().main_queue(); }

  std::unique_ptr<Backend> backend_ = cpu::make_backend(1);
  Optimizer optimizer_;
  int64_t steps_ = 0;
};

double rate(int step) { return kRate * (1 - 0.9 * step / kSteps); }

Policy named(const std::string& rule) { return choose_policy({.rule = rule}, 3); }

TEST_CASE("schedules give the rates that their names promise") {
  CHECK(rate_at({Kind::constant, 0.5}, 0.7) == 0.5);
  CHECK(rate_at({Kind::linear, 1, 10}, 0.5) == Approx(0.55));
  CHECK(rate_at({Kind::exponential, 1, 100}, 0.5) == Approx(0.1));
  const Schedule stepped{Kind::stepped, 0.01, 250, 4};
  CHECK(rate_at(stepped, 0) == Approx(0.01));
  CHECK(rate_at(stepped, 0.25) == Approx(0.01));
  CHECK(rate_at(stepped, 0.26) == Approx(0.001587).epsilon(1e-3));
  CHECK(rate_at(stepped, 0.6) == Approx(0.000252).epsilon(1e-3));
  CHECK(rate_at(stepped, 1) == Approx(0.00004));
  CHECK(rate_at({Kind::stepped, 1, 4, 1}, 0) == 0.25);
  const Schedule discrete{Kind::discrete, 1, 0.5, 4};
  CHECK(rate_at(discrete, 0.24) == 1);
  CHECK(rate_at(discrete, 0.25) == 0.5);
  CHECK(rate_at(discrete, 1) == 0.125);
}

TEST_CASE("one worker gets the plain update, with the rate inside the velocity") {
  OneWeight actual(choose_policy({}, 1), 1);
  Random random(1);
  double w = 1;
  double v = 0;
  for (int step = 0; step < kSteps; ++step) {
    const double g = random.normal();
    v = kMomentum * v - rate(step) * (g + kDecay * w);
    w += v;
    REQUIRE(actual.step(g) == Approx(w).margin(1e-5));
  }
}

TEST_CASE("an update period averages that many gradients") {
  OneWeight actual(named("shared"), 1, 2);
  const double v1 = -(rate(0) * (3 + kDecay) + rate(1) * (5 + kDecay)) / 2;
  CHECK(actual.step(3) == 1);
  CHECK(actual.step(5) == Approx(1 + v1));
  CHECK(actual.step(0) == Approx(1 + v1));
  const double v2 = kMomentum * v1 - (rate(2) + rate(3)) / 2 * kDecay * (1 + v1);
  CHECK(actual.step(0) == Approx(1 + v1 + v2));
}

TEST_CASE("DANA keeps a Nesterov momentum for each worker, with or without the gap penalty") {
  const bool gap = GENERATE(false, true);
  OneWeight actual(named(gap ? "dana-gap" : "dana"), 3);
  Random random(2);
  double w = 1;
  double scale = 0;
  std::vector<double> own(3, 0);
  std::vector<double> seen(3, 1);
  for (int step = 0; step < kSteps; ++step) {
    const auto i = static_cast<int>(random.below(3));
    const double g = random.normal();
    double d = g + kDecay * w;
    scale = 0.999 * scale + 0.001 * std::pow(kMomentum * own[i] + d, 2);
    const double usual_step = kRate * std::sqrt(scale / (1 - std::pow(0.999, step + 1)));
    if (gap) d /= 1 + std::abs(w - seen[i]) / usual_step;
    own[i] = kMomentum * own[i] + d;
    w -= rate(step) * std::min(1.0, (step + 1) / (0.15 * kSteps)) * (kMomentum * own[i] + d);
    seen[i] = w;
    REQUIRE(actual.step(g, i) == Approx(w).margin(1e-4));
  }
}

TEST_CASE("a long gradient is shortened to the limit, absolute or relative") {
  OneWeight unclipped({}, 1);
  OneWeight absolute({.clip_norm = 4}, 1);
  OneWeight relative({.clip_ratio = 2}, 1);
  for (OneWeight* each : {&unclipped, &absolute, &relative}) each->step(2);
  const double expected = unclipped.step(4);
  CHECK(absolute.step(1000) == Approx(expected));
  CHECK(relative.step(1000) == Approx(expected));
  // The burst has raised the average norm only by its clipped length: from 2 to 2.02.
  CHECK(relative.step(1000) == Approx(unclipped.step(4.04)));
}

TEST_CASE("a gradient that is not finite, or a frozen parameter, changes nothing") {
  const std::string rule = GENERATE("shared", "dana", "dana-gap");
  OneWeight actual(named(rule), 3);
  const double before = actual.step(1);
  CHECK(actual.step(NAN) == before);
  CHECK(std::isfinite(actual.step(1)));
  CHECK(OneWeight(named(rule), 3, 1, true).step(1) == 1);
}

TEST_CASE("the automatic rule tolerates delay, and flags override its choices") {
  for (const int workers : {2, 4, 16, 256}) {
    CHECK(choose_policy({}, workers).rule != Rule::shared);
    CHECK(choose_policy({}, workers).warmup > 0);
  }
  CHECK(choose_policy({}, 16).rule == Rule::dana_gap);
  CHECK(choose_policy({}, 32).rule == Rule::rounds);
  CHECK(choose_policy({}, 16, {.only_sgd = false, .muon = true}).rule == Rule::rounds);
  const Policy policy = choose_policy({.warmup = 0, .clip_ratio = 3, .gap_unit = 2}, 16);
  CHECK(policy.warmup == 0);
  CHECK(policy.clip_ratio == 3);
  CHECK(policy.gap_unit == 2);
  CHECK_THROWS_AS(named("adam"), InputError);
}

TEST_CASE("a short plan of SGD with batch norms gets a quorum and higher learning rates") {
  Workload workload{.planned_steps = 3200, .normalised = true, .headroom = 100};
  const auto scale = [&](int workers) { return choose_policy({}, workers, workload).rate_scale; };
  CHECK(choose_policy({}, 4, workload).quorum == 1);
  CHECK(choose_policy({}, 4, workload).grace > 0);
  CHECK(std::vector{scale(1), scale(4), scale(8), scale(64)} == std::vector<double>{1, 8, 16, 16});
  CHECK(choose_policy({.rule = kAutoDana}, 4, workload).rule == Rule::dana);
  CHECK(choose_policy({.quorum = 0}, 4, workload).rate_scale == 2);
  workload.headroom = 3;
  CHECK(scale(8) == 3);
  workload.headroom = 0.5;
  CHECK(scale(8) == 1);
  workload.planned_steps = 100000;
  CHECK(choose_policy({}, 4, workload).rule == Rule::dana);
}

TEST_CASE("a high learning rate or a wide dense layer leaves SGD less headroom") {
  const auto headroom = [](double lr, int inputs, bool frozen = false) {
    const Learning learning{.rate = {.base = lr}, .momentum = 0.9F};
    return sgd_headroom(ParamLayout({{.name = "conv",
                                      .dims = {8, 512, 3, 3},
                                      .rows = 8,
                                      .row = {512, 3, 3},
                                      .learning = learning},
                                     {.name = "fc",
                                      .dims = {10, inputs},
                                      .rows = 10,
                                      .row = {inputs},
                                      .learning = learning,
                                      .frozen = frozen}}));
  };
  CHECK(headroom(0.1, 256) == Approx(16));
  CHECK(headroom(0.4, 256) == Approx(4));
  CHECK(headroom(0.1, 2000) == Approx(4));
  CHECK(headroom(0.1, 2000, true) == Approx(16));
}

TEST_CASE("a short plan gets smaller rounds, and a forecast that reaches as far as they lag") {
  Workload workload{.only_sgd = false, .muon = true, .planned_steps = 3200, .normalised = true};
  CHECK(choose_policy({}, 16, workload).steps_per_update(16) == 8);
  CHECK(choose_policy({}, 16, workload).forecast == 2);
  CHECK(choose_policy({}, 8, workload).steps_per_update(8) == 8);
  CHECK(choose_policy({.round_size = 16}, 16, workload).forecast == 1);
  CHECK(choose_policy({.quorum = 1}, 16, workload).steps_per_update(16) == 16);
  workload.node_sums = true;
  CHECK(choose_policy({}, 16, workload).steps_per_update(16) == 16);

  CHECK(choose_policy({.accumulate = 3, .round_size = 2}, 4).steps_per_update(4) == 6);
  CHECK(choose_policy({.rule = "rounds", .round_size = 2}, 1).steps_per_update(1) == 1);
  CHECK_THROWS_AS(choose_policy({.quorum = 0.5, .round_size = 2}, 4), InputError);
  CHECK_THROWS_AS(choose_policy({.rule = "dana", .round_size = 2}, 4), InputError);
}

TEST_CASE("under Muon, an epoch's decay does not depend on the workers") {
  const Learning learning{.rate = {.base = 0.02}, .decay = 0.01F};
  const auto decay_per_step = [&](int workers, bool normalised) {
    const Policy policy = choose_policy(
        {.warmup = 0}, workers,
        {.only_sgd = false, .muon = true, .planned_steps = 100000, .normalised = normalised});
    const Schedules now = schedules(policy, learning, {});
    return now.lr * now.decay_scale / static_cast<double>(policy.steps_per_update(workers));
  };
  for (const int workers : {2, 16, 64}) {
    CHECK(decay_per_step(workers, false) == Approx(decay_per_step(1, false)));
    CHECK(decay_per_step(workers, true) == Approx(decay_per_step(1, true)));
  }
  CHECK(choose_policy({}, 16, {.only_sgd = false, .muon = true}).rate_scale == 4);
  CHECK(choose_policy(
            {}, 16, {.only_sgd = false, .muon = true, .planned_steps = 100000, .normalised = true})
            .rate_scale == 8);
}

}  // namespace
}  // namespace fastnet::optim
