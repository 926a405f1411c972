// Muon, optimizers mixed by tensor, and the sums that rounds use, against the reference.

#include <cmath>
#include <numeric>

#include "fastnet/ref/update.h"
#include "tests/ops/compare.h"
#include "tests/ops/random_values.h"
#include "tests/support/catch.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

using Kind = op::Hyperparameters::Kind;

ParamInfo muon_matrix(std::string name, int64_t rows, Shape row, int steps, bool renormalize) {
  const Method method{.kind = Method::Kind::muon, .ns_steps = steps, .renormalize = renormalize};
  return {.name = std::move(name), .rows = rows, .row = row, .learning = {.method = method}};
}

ParamLayout mixed_layout() {
  return ParamLayout({muon_matrix("wide", 7, {3, 5, 5}, 5, false),
                      {.name = "sgd", .rows = 3, .row = {100}},
                      muon_matrix("of the same padded shape", 9, {70}, 5, false),
                      {.name = "state", .row = {13}, .is_state = true, .merge_rate = 0.25F},
                      muon_matrix("tall, in three blocks", 530, {11}, 4, false),
                      {.name = "adamw", .row = {300}},
                      muon_matrix("renormalized", 20, {33}, 3, true),
                      {.name = "nesterov", .row = {5}}});
}

op::Hyperparameters hyperparameters_of(const ParamInfo& param) {
  op::Hyperparameters h{.kind = Kind::muon, .lr = 0.1F, .beta1 = 0.9F, .lr_decay = 0.01F};
  if (param.name == "sgd") h = {.kind = Kind::sgd, .lr = 0.1F, .beta1 = 0.8F, .weight_decay = 0.1F};
  if (param.name == "nesterov")
    h = {.kind = Kind::nesterov, .lr = 0.1F, .beta1 = 0.5F, .lr_beta1 = 0.05F};
  if (param.name == "adamw") {
    h = {.kind = Kind::adamw,
         .beta1 = 0.9F,
         .alpha = 0.1F,
         .beta2 = 0.99F,
         .eps = 0.01F,
         .step_size = 0.2F};
  }
  return param.is_state ? op::Hyperparameters{} : h;
}

}  // namespace

BACKEND_TEST(mixed_optimizers, "Muon beside other optimizers matches the reference") {
  if (is_tf32(target)) return;
  const ParamLayout params = mixed_layout();
  const DType type = storage_type(target.precision);
  Device& device = target.backend->device();
  const std::vector<double> zeros(params.size());
  // Weights this small are mostly their updates, so an error in those shows.
  ref::Optimizer expected{random_values(params, 1, 0.01), zeros, {}, zeros};
  const FlatBuffer w(device, params, DType::f32, expected.weights);
  const FlatBuffer m(device, params, DType::f32, zeros);
  const FlatBuffer v(device, params, DType::f32, zeros);
  const FlatBuffer working(device, params, type, zeros);
  const auto updater = target.backend->make_updater(params, target.precision);

  for (int step = 0; step < 3; ++step) {
    const std::vector<double> values = random_values(params, 10 + step, 1);
    const FlatBuffer gradient(device, params, type, values);
    Update update{.gradient = gradient.data(),
                  .known_squared_norm = step == 1 ? std::nanf("") : 100,
                  .clip_norm = 5,
                  .weights = w.data<float>(),
                  .velocity = m.data<float>(),
                  .working = working.data(),
                  .mean_square = v.data<float>(),
                  .batches = 3};
    for (const ParamInfo& param : params.params())
      update.hyperparameters.push_back(hyperparameters_of(param));
    ref::update(params, update, values, expected);
    for (const Bucket bucket : params.buckets(2))
      updater->apply(update, bucket, device.main_queue());
    device.main_queue().synchronize();
  }
  for (const ParamInfo& param : params.params()) {
    INFO(param.name);
    const auto error = [&](const FlatBuffer& actual, std::span<const double> wanted) {
      const std::vector<double> got = actual.read();
      const int64_t with_gap = round_up(param.size(), ParamLayout::kAlignment);
      return relative_error(std::span(got).subspan(param.offset, with_gap),
                            wanted.subspan(param.offset, with_gap));
    };
    const bool bf16_gemms = type == DType::bf16 && param.block_rows() > 1;
    CHECK(error(w, expected.weights) < (bf16_gemms ? 0.06 : 2e-4));
    CHECK(error(m, expected.velocity) < 2e-5);
    CHECK(error(working, w.read()) < 0.005);
  }
}

BACKEND_TEST(gradient_sums, "Gradients add up in fp32, and the sum's norm leaves out the state") {
  if (is_tf32(target)) return;
  const ParamLayout params = mixed_layout();
  const DType type = storage_type(target.precision);
  Device& device = target.backend->device();
  Queue& queue = device.main_queue();
  std::vector<double> expected = random_values(params, 1, 1);
  const std::vector<double> values = random_values(params, 2, 1);
  const FlatBuffer sum(device, params, DType::f32, expected);
  const FlatBuffer gradient(device, params, type, values);
  const Buffer norm = device.allocate(sizeof(float));
  const auto updater = target.backend->make_updater(params, target.precision);
  updater->combine(sum.data(), DType::f32, {sum.data()}, {gradient.data(), type, 0.001F}, queue);
  updater->squared_norm(sum.data<float>(), norm.as<float>(), queue);
  updater->combine(gradient.data(), type, {sum.data()}, {}, queue);
  float squares = 0;
  queue.copy(&squares, norm.data(), sizeof(squares));
  queue.synchronize();

  for (size_t i = 0; i < expected.size(); ++i) expected[i] += 0.001 * values[i];
  CHECK(relative_error(sum.read(), expected) < 1e-6);
  CHECK(relative_error(gradient.read(), expected) < 0.005);
  const auto end = expected.begin() + params.trained_size();
  CHECK(squares ==
        Approx(std::inner_product(expected.begin(), end, expected.begin(), 0.0)).epsilon(1e-5));
}
