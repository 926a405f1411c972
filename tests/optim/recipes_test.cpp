// LAMB, the moving average, and the keys that published recipes need.

#include <algorithm>
#include <cmath>
#include <limits>

#include "fastnet/core/random.h"
#include "fastnet/core/upload.h"
#include "fastnet/dist/shard.h"
#include "fastnet/optim/lr_schedule.h"
#include "fastnet/optim/optimizer.h"
#include "fastnet/ref/update.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/networks.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

using Values = std::vector<double>;

// An optimizer on a device, fed gradients from the host.
class Fed {
 public:
  Fed(const Target& target, const ParamLayout& params, const optim::Policy& policy,
      const std::vector<float>& weights)
      : device_(target.backend->device()),
        optimizer_(*target.backend, params, target.precision, policy, 1, 100),
        gradient_(device_, params, storage_type(target.precision)) {
    upload(device_, optimizer_.weights(), weights);
  }

  Update step(const Values& gradient, float squared_norm = 1) {
    gradient_.write(gradient);
    Update update = optimizer_.begin_update(0, steps_++);
    update.gradient = gradient_.data();
    update.known_squared_norm = squared_norm;
    for (const Bucket bucket : optimizer_.params().buckets(2)) {
      optimizer_.apply(update, bucket, device_.main_queue());
    }
    return update;
  }

  // One update from several batches, each with its number of samples.
  void accumulate(const std::vector<Values>& gradients, const std::vector<int64_t>& samples) {
    Queue& queue = device_.main_queue();
    for (size_t i = 0; i < gradients.size(); ++i) {
      gradient_.write(gradients[i]);
      optimizer_.accumulate(gradient_.data(), static_cast<float>(samples[i]), {1, samples[i]},
                            queue);
    }
    steps_ += std::ssize(gradients);
    optimizer_.end_round(0, steps_, 1, queue);
  }

  Values part(const std::string& prefix) const {
    const std::vector<optim::Part> parts = optimizer_.parts();
    const optim::Part& found = *std::ranges::find(parts, prefix, &optim::Part::prefix);
    std::vector<float> values(found.size);
    device_.main_queue().copy(values.data(), found.data, values.size() * sizeof(float));
    device_.main_queue().synchronize();
    return {values.begin(), values.end()};
  }

 private:
  Device& device_;
  optim::Optimizer optimizer_;
  FlatBuffer gradient_;
  int64_t steps_ = 0;
};

Values random_gradient(const ParamLayout& params, uint64_t seed) {
  Random random(seed);
  Values values(params.size());
  for (const ParamInfo& param : params.params()) {
    for (double& value : std::span(values).subspan(param.offset, param.size())) {
      value = round_to_bf16(random.normal());
    }
  }
  return values;
}

// Tensors of one row and of several chunks, with and without decay, and running statistics.
Network network_under(const std::string& optimizer) {
  return network_of(
      "[DEFAULT] optimizer=" + optimizer +
      " epsW=0.01 epsB=0.01 momW=0.9 momB=0.9 wc=0.1 "
      "[a] type=fc outputSize=70 [b] type=batchnorm wcB=0.2 [c] type=fc outputSize=1 initW=0");
}

BACKEND_TEST(lamb, "LAMB's step is as long as the learning rate times the tensor") {
  const Network network = network_of(
      "[f] type=fc outputSize=1 bias=0 optimizer=lamb epsW=0.1 momW=0.9 wc=0.25", {{2, 1, 1}, 0});
  Fed fed(target, network.params(), {}, {4, -3});
  Values gradient(network.params().size());
  gradient[0] = 8;
  gradient[1] = -0.5;
  fed.step(gradient);
  // Adam's first step is the gradient's signs, so u = (1, -1) + 0.25 w = (2, -1.75).
  const double trust = 5 / std::hypot(2, 1.75);
  CHECK(fed.part("")[0] == Approx(4 - 0.1 * trust * 2));
  CHECK(fed.part("")[1] == Approx(-3 + 0.1 * trust * 1.75));
}

BACKEND_TEST(lamb_reference, "LAMB and the moving average match the reference") {
  const Network network = network_under("lamb");
  const ParamLayout& params = network.params();
  const std::vector<float> first = network.initial_weights(1);
  Fed fed(target, params, {.clip_norm = 2, .ema = 0.75}, first);
  ref::Optimizer expected{{first.begin(), first.end()}, Values(params.size())};
  expected.mean_square.resize(params.size());
  Values average;
  for (const float squared_norm : {1.0F, 16.0F, std::numeric_limits<float>::infinity(), 9.0F}) {
    const Values gradient = random_gradient(params, static_cast<uint64_t>(1000 / squared_norm));
    ref::update(params, fed.step(gradient, squared_norm), gradient, expected);
    if (average.empty()) average = expected.weights;
    for (size_t i = 0; i < average.size(); ++i) {
      average[i] = 0.75 * average[i] + 0.25 * expected.weights[i];
    }
  }
  CHECK(relative_error(fed.part(""), expected.weights) < 1e-5);
  CHECK(relative_error(fed.part(optim::kAveragePrefix), average) < 1e-5);
}

TEST_CASE("no shard cuts a tensor that LAMB updates") {
  const Network network = network_under("lamb");
  size_t slices = 0;
  for (const dist::Shard& shard : dist::make_shards(network.params(), 3)) {
    slices += shard.params.params().size();
  }
  CHECK(slices == network.params().params().size());
}

TEST_CASE("schedules may have milestones, a floor, or end at 0") {
  const auto schedule = [](const std::string& text) {
    return param_of(network_of("[f] type=fc outputSize=3 epsW=" + text), "f.weight").learning.rate;
  };
  const Schedule steps = schedule("step[base=8;factor=0.5;at=30,60,0.9]");
  CHECK(optim::rate_at(steps, 29.99 / 90, 90) == 8);
  CHECK(optim::rate_at(steps, 30.0 / 90, 90) == 4);
  CHECK(optim::rate_at(steps, 0.89, 90) == 2);
  CHECK(optim::rate_at(steps, 0.9, 90) == 1);
  CHECK(optim::rate_at(schedule("cosine[base=4;min=1]"), 0.5) == Approx(2.5));
  CHECK(optim::rate_at(schedule("cosine[base=4;min=1]"), 1) == Approx(1));
  CHECK(optim::rate_at(schedule("linear[base=4]"), 0.75) == 1);
  for (const char* text :
       {"step[base=8;factor=0.5;at=30,0.9]", "cosine[base=4;min=1]", "linear[base=4]"}) {
    CHECK(optim::to_string(schedule(text)) == text);
  }
  for (const std::string text :
       {"step[base=1;factor=0.1;at=]", "step[base=1;factor=0.1;at=3,x]", "cosine[base=1;min=2]"}) {
    CHECK_THAT(errors_of("[f] type=fc outputSize=3 epsW=" + text),
               ContainsSubstring("write epsW as"));
  }
}

TEST_CASE("biases and scales decay only by wcB, and a scale can stay fixed") {
  const Network network = network_of(
      "[DEFAULT] wc=0.5 [a] type=fc outputSize=3 wcB=0.25 [b] type=batchnorm trainScale=false");
  CHECK(param_of(network, "a.weight").learning.decay == 0.5);
  CHECK(param_of(network, "a.bias").learning.decay == 0.25);
  CHECK(param_of(network, "b.bias").learning.decay == 0);
  CHECK(param_of(network, "b.weight").frozen);
  CHECK_FALSE(param_of(network, "b.bias").frozen);
}

Json run_for_oracle(const Target& target, const std::string& optimizer,
                    const std::vector<int64_t>& samples) {
  const Network network = network_under(optimizer);
  const ParamLayout& params = network.params();
  const std::vector<float> first = network.initial_weights(1);
  optim::Policy policy{.ema = 0.75};
  policy.accumulate = std::ssize(samples);
  Fed fed(target, params, policy, first);
  Json run{{"optimizer", optimizer}, {"samples", samples}, {"first", first}, {"ema", policy.ema}};
  for (const ParamInfo& param : params.params()) {
    if (param.is_state) continue;
    run["tensors"].push_back({param.offset, param.size(), param.learning.decay});
  }
  uint64_t seed = 0;
  for (int update = 0; update < 5; ++update) {
    std::vector<Values> gradients(samples.size());
    std::ranges::generate(gradients, [&] { return random_gradient(params, seed++); });
    run["updates"].push_back(gradients);
    if (samples.size() == 1) {
      fed.step(gradients[0]);
    } else {
      fed.accumulate(gradients, samples);
    }
  }
  run["weights"] = fed.part("");
  run["average"] = fed.part(optim::kAveragePrefix);
  return run;
}

void compare_with_torch(const std::vector<Target>& targets) {
  if (targets.empty()) return;
  // In bf16 an accumulated mean is rounded, as any gradient is.
  const Target& target = *std::ranges::find(targets, Precision::fp32, &Target::precision);
  Json runs;
  for (const char* optimizer : {"sgd", "nesterov", "adamw", "lamb"}) {
    runs.push_back(run_for_oracle(target, optimizer, {8}));
    runs.push_back(run_for_oracle(target, optimizer, {8, 5, 3}));
  }
  const Workspace here;
  here.write("runs.json", runs.dump());
  const Finished oracle =
      here.run("python3 -B '" + source_dir() + "/tests/oracles/check_optimizers.py' runs.json");
  SKIP_UNLESS(oracle.err.find("No module named") == std::string::npos, "timm is not installed");
  INFO(oracle.err);
  CHECK(oracle.out == "all agree\n");
}

TEST_CASE("PyTorch agrees with the CPU's optimizers, accumulation and average", "[.slow]") {
  compare_with_torch(cpu_targets());
}
TEST_CASE("PyTorch agrees with the GPU's optimizers, accumulation and average", "[.slow][gpu]") {
  compare_with_torch(gpu_targets());
}

}  // namespace
}  // namespace fastnet::test
