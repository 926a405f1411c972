// The Updater against the reference update.

#include "fastnet/ref/update.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/ops/compare.h"
#include "tests/ops/random_values.h"
#include "tests/support/catch.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

using Constraint = NormConstraint::Kind;

ParamInfo constrained(std::string name, int64_t rows, Shape row, NormConstraint constraint) {
  return {
      .name = std::move(name), .rows = rows, .row = row, .learning = {.constraint = constraint}};
}

// Rows of n normal numbers have norms near sqrt(n), so each bound catches some rows and not others.
ParamLayout layout() {
  return ParamLayout({{.name = "odd", .rows = 7, .row = {3, 5, 5}},
                      {.name = "state", .row = {13}, .is_state = true, .merge_rate = 0.25F},
                      {.name = "tiny", .row = {1}},
                      {.name = "frozen", .rows = 2, .row = {150}, .frozen = true},
                      constrained("exact", 5, {1031}, {Constraint::exact, 0, 3}),
                      {.name = "large", .rows = 300, .row = {257}},
                      constrained("at_most", 40, {9}, {Constraint::at_most, 0, 3}),
                      constrained("centred", 40, {1, 4, 4}, {Constraint::centred, 0.22F, 0.27F}),
                      {.name = "long state", .row = {300}, .is_state = true, .merge_rate = 1},
                      {.name = "aligned", .row = {512}}});
}

std::vector<double> working_copy(const ParamLayout& params, std::vector<double> weights,
                                 DType type) {
  for (int64_t i = 0; i < params.trained_size() && type == DType::bf16; ++i) {
    weights[i] = round_to_bf16(weights[i]);
  }
  return weights;
}

struct Case {
  std::string name;
  UpdateCoefficients coefficients{0.01F, 0.9F, -0.1F, 1, 0};
  float squared_norm = 100;
  float clip_norm = 0;
  bool norm_on_device = false;
  bool gap_aware = false;
  bool adam = false;
  bool working = true;
  int buckets = 1;
};

// The master's buffers on a device, beside the reference's.
class Master {
 public:
  Master(const Target& target, const Case& test)
      : test_(test),
        device_(target.backend->device()),
        type_(storage_type(target.precision)),
        expected_{random_values(params_, 1, 1), random_values(params_, 2, 0.1)},
        updater_(target.backend->make_updater(params_, target.precision)) {
    if (test.gap_aware || test.adam) expected_.mean_square.resize(params_.size());
  }

  void update(int step) {
    const std::vector<double> gradient = random_values(params_, 10 + step, 1);
    gradient_.write(gradient);
    if (test_.gap_aware) {
      expected_.seen = random_values(params_, 20 + step, 1);
      seen_.write(expected_.seen);
    }
    std::vector<UpdateCoefficients> coefficients(params_.params().size(), test_.coefficients);
    for (size_t p = 0; p < coefficients.size(); ++p) {
      coefficients[p].gain *= 1 + 0.1F * static_cast<float>(p + step);
      if (p % 3 == 2) coefficients[p].decay = 0;
    }
    Update update = settings(step);
    update.coefficients = coefficients;
    ref::update(params_, update, gradient, expected_);

    if (test_.norm_on_device) {
      device_.main_queue().copy(norm_.data(), &test_.squared_norm, sizeof(float));
      device_.main_queue().synchronize();
      update.squared_norm = norm_.as<float>();
      update.known_squared_norm = 1;
    }
    for (const Bucket bucket : params_.buckets(test_.buckets))
      updater_->apply(update, bucket, *queue_);
    std::ranges::fill(coefficients, UpdateCoefficients{});  // apply() has made its copy
    queue_->synchronize();
  }

  void compare() const {
    const std::vector<double> weights = weights_.read();
    compare("weights", weights, expected_.weights);
    compare("velocity", velocity_.read(), expected_.velocity);
    if (!expected_.mean_square.empty())
      compare("mean square", mean_square_.read(), expected_.mean_square);
    if (test_.gap_aware) compare("seen", seen_.read(), expected_.seen);
    if (!test_.working && type_ == DType::f32) return;
    std::vector<double> working = working_.read();
    CHECK((working == working_copy(params_, weights, type_)));
  }

 private:
  Update settings(int step) const {
    return {.gradient = gradient_.data(),
            .known_squared_norm = test_.squared_norm,
            .clip_norm = test_.clip_norm,
            .weights = weights_.data<float>(),
            .velocity = velocity_.data<float>(),
            .working = test_.working || type_ != DType::f32 ? working_.data() : nullptr,
            .seen = test_.gap_aware ? seen_.data<float>() : nullptr,
            .mean_square = expected_.mean_square.empty() ? nullptr : mean_square_.data<float>(),
            .mean_square_correction =
                1 / (1 - std::pow(kMeanSquareDecay, static_cast<float>(step + 1))),
            .square_decay = 0.99F,
            .epsilon = 0.01F};
  }

  void compare(const std::string& what, std::span<const double> actual,
               std::span<const double> expected) const {
    for (const ParamInfo& param : params_.params()) {
      // No step depends on what a worker saw of a parameter that is not trained.
      if (what == "seen" && (param.is_state || param.frozen)) continue;
      const int64_t with_gap = round_up(param.size(), ParamLayout::kAlignment);
      INFO(what << " of " << param.name);
      CHECK(relative_error(actual.subspan(param.offset, with_gap),
                           expected.subspan(param.offset, with_gap)) < 2e-5);
    }
  }

  const Case& test_;
  Device& device_;
  DType type_;
  ParamLayout params_ = layout();
  ref::Optimizer expected_;
  std::vector<double> zeros_ = std::vector<double>(params_.size());
  FlatBuffer weights_{device_, params_, DType::f32, expected_.weights};
  FlatBuffer velocity_{device_, params_, DType::f32, expected_.velocity};
  FlatBuffer seen_{device_, params_, DType::f32, zeros_};
  FlatBuffer mean_square_{device_, params_, DType::f32, zeros_};
  FlatBuffer gradient_{device_, params_, type_};
  FlatBuffer working_{device_, params_, type_, zeros_};
  Buffer norm_ = device_.allocate(sizeof(float));
  std::unique_ptr<Queue> queue_ = device_.make_queue();
  std::unique_ptr<Updater> updater_;
};

}  // namespace

BACKEND_TEST(update, "Updates match the reference") {
  if (is_tf32(target)) return;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::vector<Case> cases{
      {.name = "momentum"},
      {.name = "in place", .working = false},
      {.name = "plain", .coefficients = {0, 0, 1, 0, -0.1F}},
      {.name = "Nesterov", .coefficients = {0.01F, 0.9F, 1, -0.09F, -0.1F}},
      {.name = "gathering only", .coefficients = {0, 1, 0.5F, 0, 0}},
      {.name = "buckets", .buckets = 4},
      {.name = "clipped", .clip_norm = 4},
      {.name = "too short to clip", .clip_norm = 11},
      {.name = "clipped by a norm on the device", .clip_norm = 4, .norm_on_device = true},
      {.name = "infinite norm", .squared_norm = kInfinity, .clip_norm = 4},
      {.name = "NaN norm on the device", .squared_norm = std::nanf(""), .norm_on_device = true},
      {.name = "AdamW",
       .coefficients = {0.01F, 0.9F, 0.1F, -0.5F, 0, 0, 0.02F},
       .clip_norm = 8,
       .adam = true,
       .buckets = 2},
      {.name = "gap-aware",
       .coefficients = {0.01F, 0.9F, 1, -0.09F, -0.1F, 0.5F},
       .clip_norm = 8,
       .gap_aware = true,
       .buckets = 2}};
  for (const Case& test : cases) {
    INFO(test.name);
    Master master(target, test);
    for (int step = 0; step < 3; ++step) master.update(step);
    master.compare();
  }
}

BACKEND_TEST(publish, "A working copy is the weights, rounded") {
  if (is_tf32(target)) return;
  const ParamLayout params = layout();
  const DType type = storage_type(target.precision);
  Device& device = target.backend->device();
  std::vector<double> values = random_values(params, 1, 1);
  for (double& value : values) value *= 1.2345;
  const FlatBuffer weights(device, params, DType::f32, values);
  const FlatBuffer working(device, params, type, std::vector<double>(params.size()));
  const auto updater = target.backend->make_updater(params, target.precision);
  updater->publish(weights.data<float>(), working.data(), device.main_queue());
  CHECK((working.read() == working_copy(params, weights.read(), type)));
}

BACKEND_TEST(zero_row, "A norm constraint leaves a row of zeros alone") {
  const ParamLayout params({constrained("exact", 2, {8}, {Constraint::exact, 0, 3}),
                            constrained("centred", 2, {8}, {Constraint::centred, 1, 2})});
  Device& device = target.backend->device();
  const std::vector<double> zeros(params.size());
  const FlatBuffer weights(device, params, DType::f32, zeros);
  const FlatBuffer velocity(device, params, DType::f32, zeros);
  const FlatBuffer gradient(device, params, storage_type(target.precision), zeros);
  const FlatBuffer working(device, params, storage_type(target.precision), zeros);
  const std::vector<UpdateCoefficients> coefficients(2, {0, 0.9F, -0.1F, 1, 0});
  const auto updater = target.backend->make_updater(params, target.precision);
  updater->apply({.coefficients = coefficients,
                  .gradient = gradient.data(),
                  .weights = weights.data<float>(),
                  .velocity = velocity.data<float>(),
                  .working = working.data()},
                 params.whole(), device.main_queue());
  CHECK((weights.read() == zeros));
}
