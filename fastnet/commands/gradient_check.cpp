#include "fastnet/commands/gradient_check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "fastnet/core/random.h"
#include "fastnet/net/probe.h"
#include "fastnet/ref/finite_differences.h"

namespace fastnet {
namespace {

constexpr int kBf16Shift = 16;

double device_tolerance(Precision precision) {
  if (precision == Precision::fp32) return 2e-4;
  return precision == Precision::tf32 ? 5e-3 : 5e-2;
}

template <class T>
double relative_error(std::span<const T> actual, std::span<const double> expected) {
  double gap = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    gap += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  // A probe's numbers are near 1, so a tensor far smaller is zero but for rounding.
  constexpr double kLeastNorm = 1e-2;
  const double error = std::sqrt(gap) / std::max(std::sqrt(norm), kLeastNorm);
  return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
}

// Both sides then start from the same numbers, and take the same side of every kink.
void cut_to_bf16(std::vector<float>& values) {
  for (float& value : values) {
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) >> kBf16Shift << kBf16Shift);
  }
}

std::vector<float> widen(const ParamLayout& params, DType type,
                         const std::vector<std::byte>& bytes) {
  std::vector<float> values(params.size());
  const int64_t narrow = type == DType::bf16 ? params.trained_size() : 0;
  for (int64_t i = 0; i < narrow; ++i) {
    uint16_t high = 0;
    std::memcpy(&high, &bytes[i * sizeof(high)], sizeof(high));
    values[i] = std::bit_cast<float>(uint32_t{high} << kBf16Shift);
  }
  std::memcpy(values.data() + narrow, bytes.data() + params.byte_offset(narrow, type),
              (values.size() - narrow) * sizeof(float));
  return values;
}

struct DeviceStep {
  std::vector<float> output;
  std::vector<float> gradient;
};

DeviceStep run_on_device(const Probe& probe, Batch batch, Backend& backend,
                         CompileOptions options) {
  const ParamLayout& params = probe.program.params;
  const DType type = storage_type(options.precision);
  Device& device = backend.device();
  Queue& queue = device.main_queue();
  const Buffer master = device.allocate(params.bytes(DType::f32));
  const Buffer working = device.allocate(params.bytes(type));
  const Buffer gradient = device.allocate(params.bytes(type));
  const Buffer pixels = device.allocate(batch.stored.size());
  const auto updater = backend.make_updater(params, options.precision);
  queue.copy(master.data(), probe.weights.data(), master.bytes());
  updater->publish(master.as<float>(), working.data(), queue);

  options.deterministic = true;  // timing kernels would take longer than the check
  options.weights = working.data();
  options.gradient = gradient.data();
  const auto executor = backend.compile(probe.program, options);
  batch.pixels = pixels.as<uint8_t>();
  executor->load(batch);
  executor->run(0);
  const StepReport report = executor->collect();

  std::vector<std::byte> bytes(gradient.bytes());
  queue.copy(bytes.data(), gradient.data(), bytes.size());
  queue.synchronize();
  const std::vector<Value>& outputs = probe.program.outputs;
  return {outputs.empty() ? std::vector{report.scores[0].loss} : executor->read(outputs[0]),
          widen(params, type, bytes)};
}

bool has_gradient(const Program& program, int param) {
  return std::ranges::any_of(program.ops, [&](const Op& op) {
    return std::ranges::any_of(op.outputs, [&](Value y) {
      return program[y].home == Tensor::Home::gradient && program[y].param == param;
    });
  });
}

class ProbeCheck {
 public:
  ProbeCheck(Probe probe, int classes, Precision precision, uint64_t seed)
      : probe_(std::move(probe)), precision_(precision), seed_(seed) {
    // One row is left as padding, which must pass no gradient.
    Random random(seed);
    samples_.resize(std::max(1, probe_.program.batch_size - 1));
    for (uint32_t id = 0; Sample & sample : samples_) {
      sample = {.id = id++, .label = static_cast<int32_t>(random.below(std::max(1, classes)))};
    }
    run_reference();
    if (std::isfinite(step_.loss)) return;
    use_fractions(probe_, seed);
    run_reference();
  }

  void run(Backend& backend, const CompileOptions& options, std::vector<TensorCheck>& checks) {
    std::map<int, std::optional<double>> difference_errors;  // by parameter
    const std::vector<ParamInfo>& params = probe_.program.params.params();
    for (int i = 0; i < std::ssize(params) && std::isfinite(step_.loss); ++i) {
      // A layer may choose to pass no gradient to an input, such as a cost's targets.
      const bool optional = params[i].frozen || std::ranges::count(probe_.inputs, i) > 0;
      if (optional && !has_gradient(probe_.program, i)) continue;
      std::optional<double>& error = difference_errors[i];
      if (!params[i].is_state)
        error = ref::gradient_error(probe_.program, weights_, batch(), step_, params[i], seed_);
    }
    // Only now, since rounded numbers often tie or sit on a kink, where differences mean nothing.
    if (precision_ != Precision::fp32) {
      cut_to_bf16(probe_.weights);
      run_reference();
    }
    const DeviceStep device = run_on_device(probe_, batch(), backend, options);
    checks.push_back(check_output(device));
    for (const auto& [i, error] : difference_errors)
      checks.push_back(check_gradient(params[i], error, device));
  }

 private:
  Batch batch() const { return {.samples = samples_, .key = seed_}; }

  void run_reference() {
    weights_.assign(probe_.weights.begin(), probe_.weights.end());
    step_ = ref::run(probe_.program, weights_, batch());
  }

  TensorCheck check_output(const DeviceStep& device) const {
    const Program& program = probe_.program;
    std::vector<double> expected{step_.report.scores[0].loss};
    if (!program.outputs.empty()) {
      expected = step_[program.outputs[0]];
      expected.resize(samples_.size() * program[program.outputs[0]].shape.size());
    }
    TensorCheck check{probe_.subject, "output"};
    check.device_error = relative_error<float>(device.output, expected);
    if (!std::isfinite(step_.loss)) {
      check.fault = "its output is not finite, even for inputs from 0 to 1";
    } else if (check.device_error > device_tolerance(precision_)) {
      check.fault = "its output on the device differs from the reference's";
    }
    return check;
  }

  TensorCheck check_gradient(const ParamInfo& param, std::optional<double> difference_error,
                             const DeviceStep& device) const {
    TensorCheck check{probe_.subject, param.name, difference_error};
    check.device_error =
        relative_error(std::span(device.gradient).subspan(param.offset, param.size()),
                       std::span(step_.gradient).subspan(param.offset, param.size()));

    const std::string what =
        (param.is_state ? "the observation of " : "the gradient of ") + param.name;
    if (check.difference_error > ref::kGradientTolerance) {
      check.fault = what + " is wrong: it disagrees with finite differences";
    } else if (check.device_error > device_tolerance(precision_)) {
      check.fault = what + " on the device differs from the reference's";
    }
    return check;
  }

  Probe probe_;
  Precision precision_;
  uint64_t seed_;
  std::vector<Sample> samples_;
  std::vector<double> weights_;
  ref::Step step_;
};

}  // namespace

std::vector<TensorCheck> check_layer(const Network& network, size_t layer, Backend& backend,
                                     const CompileOptions& options, uint64_t seed) {
  std::vector<TensorCheck> checks;
  for (Probe& probe : make_probes(network, layer, seed)) {
    ProbeCheck(std::move(probe), network.options().classes, options.precision, seed)
        .run(backend, options, checks);
  }
  return checks;
}

std::vector<TensorCheck> check_gradients(const Network& network, Backend& backend,
                                         const CompileOptions& options, uint64_t seed) {
  // This throws if training would need a backward pass that a layer lacks.
  const bool trains =
      std::ranges::count(network.layers(), LayerFacts::Role::cost, &LayerFacts::role) > 0;
  network.program(trains ? Mode::train : Mode::test, 1);

  std::vector<TensorCheck> checks;
  for (size_t layer = 0; layer < network.layers().size(); ++layer) {
    std::ranges::move(check_layer(network, layer, backend, options, seed),
                      std::back_inserter(checks));
  }
  return checks;
}

}  // namespace fastnet
