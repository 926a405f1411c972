// The `optimizer` and `warmup` keys, from a .cfg to the weights, against PyTorch's formulas.

#include <cmath>
#include <numbers>

#include "fastnet/optim/optimizer.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/networks.h"

namespace fastnet::test {
namespace {

constexpr int kPlannedSteps = 8;

double made_up_gradient(int step) { return std::sin(step + 1); }

// Of cosine[base=0.1], with a warm-up of two steps.
double warmed_cosine(int step) {
  return std::min(1.0, (step + 1) / 2.0) * 0.05 *
         (1 + std::cos(std::numbers::pi * step / kPlannedSteps));
}

// A single weight that starts at 1.
double weight_after_run(const Target& target, const std::string& keys, int workers) {
  const Network network = network_of(
      "[f] type=fc outputSize=1 bias=0 epsW=cosine[base=0.1] warmup=0.25 momW=0.9 wc=0.5 " + keys,
      {{1, 1, 1}, 0});
  Device& device = target.backend->device();
  Queue& queue = device.main_queue();
  const optim::Policy policy{.rule = workers == 1 ? optim::Rule::shared : optim::Rule::dana_gap};
  optim::Optimizer optimizer(*target.backend, network.params(), Precision::fp32, policy, workers,
                             kPlannedSteps);
  const Buffer gradient = device.allocate(network.params().bytes(DType::f32));
  float value = 1;
  queue.copy(optimizer.weights(), &value, sizeof(value));
  for (int step = 0; step < kPlannedSteps; ++step) {
    value = static_cast<float>(made_up_gradient(step));
    queue.copy(gradient.data(), &value, sizeof(value));
    Update update = optimizer.begin_update(step % workers, step);
    update.gradient = gradient.data();
    optimizer.apply(update, network.params().whole(), queue);
  }
  queue.copy(&value, optimizer.weights(), sizeof(value));
  queue.synchronize();
  return value;
}

BACKEND_TEST(nesterov_method, "optimizer=nesterov") {
  if (target.precision != Precision::fp32) return;
  double w = 1;
  double v = 0;
  for (int step = 0; step < kPlannedSteps; ++step) {
    const double d = made_up_gradient(step) + 0.5 * w;
    v = 0.9 * v + d;
    w -= warmed_cosine(step) * (d + 0.9 * v);
  }
  CHECK(weight_after_run(target, "optimizer=nesterov", 1) == Approx(w).margin(1e-5));
}

BACKEND_TEST(adamw_method, "optimizer=adamw") {
  if (target.precision != Precision::fp32) return;
  double w = 1;
  double mean = 0;
  double square = 0;
  for (int step = 0; step < kPlannedSteps; ++step) {
    const double g = made_up_gradient(step);
    mean = 0.9 * mean + 0.1 * g;
    square = 0.95 * square + 0.05 * g * g;
    w *= 1 - warmed_cosine(step) * 0.5;
    w -= warmed_cosine(step) * mean / (1 - std::pow(0.9, step + 1)) /
         (std::sqrt(square / (1 - std::pow(0.95, step + 1))) + 0.01);
  }
  for (const int workers : {1, 3}) {
    CHECK(weight_after_run(target, "optimizer=adamw beta2=0.95 adamEpsilon=0.01", workers) ==
          Approx(w).margin(1e-5));
  }
}

}  // namespace
}  // namespace fastnet::test
