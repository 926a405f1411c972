#include "tests/ops/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "fastnet/ref/executor.h"
#include "tests/support/catch.h"

namespace fastnet::test {
namespace {

using Values = std::span<const double>;

constexpr double kNearZero = 0.05;  // as far as rounding may move a ReLU's input

std::string difference(const std::string& what, Shape shape, Values actual, Values expected,
                       double limit) {
  const double error = relative_error(actual, expected);
  if (error <= limit || std::ranges::equal(actual, expected)) return {};  // infinities too
  if (actual.size() != expected.size()) return what + " has the wrong size\n";
  const auto gap = [&](size_t i) { return std::abs(actual[i] - expected[i]); };
  size_t worst = 0;
  for (size_t i = 0; i < actual.size() && !std::isnan(gap(worst)); ++i) {
    if (std::isnan(gap(i)) || gap(i) > gap(worst)) worst = i;
  }
  const auto at = static_cast<int64_t>(worst);
  const int64_t position = at % shape.size() / shape.channels;
  return fmt::format("{}: error {:.2g} > {:.2g}; at n{} c{} y{} x{} of {}, {:.4g} for {:.4g}\n",
                     what, error, limit, at / shape.size(), at % shape.channels,
                     position / shape.width, position % shape.width, to_string(shape),
                     actual[worst], expected[worst]);
}

std::string difference(const std::string& what, double actual, double expected, double limit) {
  if (std::abs(actual - expected) <= limit) return {};
  return fmt::format("{}: {:.6g} for {:.6g}\n", what, actual, expected);
}

std::string writer_of(const Program& program, Value value) {
  const auto op = std::ranges::find_if(
      program.ops, [&](const Op& o) { return std::ranges::count(o.outputs, value) > 0; });
  return op->layer + " " + op->name();
}

std::string score_faults(const Program& program, const StepReport& actual,
                         const StepReport& expected, double limit, double count_limit) {
  std::string text;
  for (size_t c = 0; c < program.costs.size(); ++c) {
    const Score& a = actual.scores[c];
    const Score& e = expected.scores[c];
    const std::string cost = "cost " + std::to_string(c);
    text += difference(cost + " loss", a.loss, e.loss, limit * (1 + std::abs(e.loss)));
    text += difference(cost + " errors", a.errors, e.errors, count_limit);
    text += difference(cost + " top-5 errors", a.top5_errors, e.top5_errors, count_limit);
    text += difference(cost + " top-k errors", a.topk_errors, e.topk_errors, count_limit);
  }
  return text;
}

std::string gradient_faults(const ParamLayout& params, const StepResult& result, Values expected,
                            double limit) {
  std::string text;
  std::vector<double> gaps = result.gradient;
  double squared_norm = 0;
  for (const ParamInfo& param : params.params()) {
    const Values slice = Values(result.gradient).subspan(param.offset, param.size());
    text += difference("gradient of " + param.name, param.row, slice,
                       expected.subspan(param.offset, param.size()), limit);
    std::fill_n(gaps.begin() + param.offset, param.size(), 0);
    for (const double g : slice) squared_norm += param.is_state ? 0 : g * g;
  }
  if (std::ranges::count(gaps, 0) != std::ssize(gaps)) text += "the gradient's gaps are not zero\n";
  return text + difference("squared norm", result.report.squared_norm, squared_norm,
                           std::min(limit, 0.01) * squared_norm);
}

void keep_every_tensor(Program& program) {
  program.outputs.clear();
  for (const Op& op : program.ops) {
    for (const Value y : op.outputs) {
      if (program[y].home == Tensor::Home::arena && program[y].element == Tensor::Element::real) {
        program.outputs.push_back(y);
      }
    }
  }
}

// Each ReLU whose output was kept passes the elements that it passed in `result`.
Program under_masks_of(Program program, const StepResult& result) {
  for (Op& op : program.ops) {
    const auto kept = std::ranges::find(program.outputs, op.outputs[0]);
    if (!op.is<op::Relu>() || op.as<op::Relu>()->floor != 0 || kept == program.outputs.end())
      continue;
    const Values seen = result.outputs[kept - program.outputs.begin()];
    const auto relu = [seen](const KernelArgs& args) {
      constexpr double kTiny = 1e-30;
      const auto* x = static_cast<const double*>(args.inputs[0].data);
      auto* y = static_cast<double*>(args.outputs[0].data);
      // A back end that blocks a clearly positive value is still found out.
      for (size_t i = 0; i < seen.size(); ++i) {
        y[i] = seen[i] > 0 || x[i] > kNearZero ? std::max(x[i], kTiny) : 0;
      }
    };
    op.kind = op::Custom{"relu", relu};
  }
  return program;
}

std::string compare_steps(const Target& target, const Chain& chain, const Program& program,
                          Runner& runner) {
  uint64_t seed = 0;
  for (const int count : {chain.batch_size(), (chain.batch_size() + 1) / 2}) {
    const HostBatch batch = chain.make_batch(count, ++seed);
    const std::string text = faults(target, chain, program, batch, runner.step(batch));
    if (!text.empty()) return fmt::format("step {}, {} samples:\n{}", seed, count, text);
  }
  return {};
}

std::string run_and_compare(const Target& target, const Chain& chain, Mode mode, bool with_passes) {
  const Passes passes = with_passes ? Passes{} : kNoPasses;
  Program program = chain.program(mode, passes);
  if (!with_passes) keep_every_tensor(program);
  Runner runner(
      target, program, chain.weights(),
      {.deterministic = !with_passes, .passes = passes, .normalization = chain.normalization()});
  return compare_steps(target, chain, program, runner);
}

}  // namespace

double tolerance(Precision precision, bool rough) {
  if (precision == Precision::fp32) return 1e-4;
  if (precision == Precision::tf32) return rough ? 0.08 : 0.004;
  return rough ? 0.2 : 0.04;
}

std::string faults(const Target& target, const Chain& chain, const Program& program,
                   const HostBatch& batch, const StepResult& result) {
  const ref::Step expected =
      ref::run(target.precision == Precision::fp32 ? program : under_masks_of(program, result),
               chain.weights(), batch.view(), chain.normalization(),
               target.precision == Precision::bf16 ? round_to_bf16 : ref::Rounding{});
  const double limit = tolerance(target.precision, chain.is_rough());
  std::string text;
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    const Value y = program.outputs[i];
    Values actual = result.outputs[i];
    Values wanted = expected[y];
    if (chain.has_loose_padding()) {
      if (!std::ranges::all_of(actual, [](double x) { return std::isfinite(x); }))
        text += "not finite\n";
      actual = actual.first(batch.view().samples.size() * program[y].shape.size());
      wanted = wanted.first(actual.size());
    }
    text += difference(writer_of(program, y), program[y].shape, actual, wanted, limit);
  }
  const bool ranks_may_flip = chain.is_rough() && target.precision != Precision::fp32;
  text += score_faults(program, result.report, expected.report, tolerance(target.precision, false),
                       ranks_may_flip ? 2 : 0.05);
  if (program.mode == Mode::train) {
    text += gradient_faults(program.params, result, expected.gradient, limit);
  }
  return text;
}

void check(const Target& target, const std::string& name, const Chain& chain, Mode mode) {
  for (const bool with_passes : {true, false}) {
    std::string text;
    try {
      text = run_and_compare(target, chain, mode, with_passes);
    } catch (const std::exception& error) {
      text = std::string("threw: ") + error.what();
    }
    if (text.empty()) {
      SUCCEED();
    } else {
      FAIL_CHECK(fmt::format("[{}] passes {}, {}", name, with_passes ? "on" : "off", text));
    }
  }
}

Value kept_relu(Graph& g, Value x) {
  const Value y = g.relu(x);
  g.keep(y);
  return y;
}

void check_own_kernels(const Target& target, const std::string& name, const Chain& chain) {
  for (const bool wgmma : {true, false}) {
    CompileOptions options{.deterministic = true,
                           .normalization = chain.normalization(),
                           .least_fold_saving_bytes = 0};
    options.passes.wgmma = wgmma;
    const Program program = chain.program(Mode::train, options.passes);
    Runner runner(target, program, chain.weights(), options);
    const std::string text = compare_steps(target, chain, program, runner);
    INFO(fmt::format("[{}] wgmma {}, {}", name, wgmma ? "on" : "off", text));
    CHECK(text.empty());
  }
}

void check_pass(const Target& target, const std::string& name, const Chain& chain,
                bool Passes::*pass, const std::string& launch, Mode mode) {
  for (const bool on : {true, false}) {
    CompileOptions options{.deterministic = true,
                           .normalization = chain.normalization(),
                           .least_fold_saving_bytes = pass == &Passes::fold_norm ? 0 : INT64_MAX};
    options.passes.*pass = on;
    const Program program = chain.program(mode, options.passes);
    Runner runner(target, program, chain.weights(), options);
    const std::string text = compare_steps(target, chain, program, runner);
    runner.start(chain.make_batch(1, 0));  // a profile needs pixels
    runner.executor().collect();
    std::string launches;
    for (const TaskProfile& task : runner.executor().profile()) launches += task.name + "\n";
    INFO(fmt::format("[{}] pass {}, {}", name, on ? "on" : "off", text));
    CHECK(text.empty());
    INFO(launches);
    CHECK((launches.find(launch) != std::string::npos) == on);
  }
}

}  // namespace fastnet::test
