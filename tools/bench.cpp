#include "fastnet/commands/bench.h"

#include <fmt/format.h>

#include <optional>

#include "fastnet/core/format.h"
#include "tools/command.h"
#include "tools/train_flags.h"

namespace fastnet::tools {
namespace {

double per_second(double amount, const TaskProfile& task) {
  return task.seconds > 0 ? amount / task.seconds : 0;
}

std::string profile_json(const std::vector<TaskProfile>& tasks) {
  std::vector<std::string> rows;
  rows.reserve(tasks.size());
  for (const TaskProfile& task : tasks) {
    rows.push_back(checkpoint::Record()
                       .set("name", task.name)
                       .set("ms", 1e3 * task.seconds)
                       .set("tflops", per_second(task.flops, task) / 1e12)
                       .set("gigabytes_per_second", per_second(task.bytes, task) / 1e9)
                       .json());
  }
  return fmt::format("[{}]", fmt::join(rows, ", "));
}

void print_json(const BenchResult& result, int64_t batch_size) {
  std::string json = checkpoint::Record()
                         .set("ms_per_step", result.ms_per_step)
                         .set("images_per_second", result.images_per_second)
                         .set("peak_device_bytes", result.peak_device_bytes)
                         .set("transport", result.loop.transport)
                         .set("busiest_master_bytes_per_step", result.master_bytes_per_step)
                         .set("upload_bytes_per_step", result.upload_bytes_per_step)
                         .set("total_device_bytes", result.total_device_bytes)
                         .set("rounds_ms_per_step", result.rounds_ms)
                         .set("steps", result.steps)
                         .set("updates_rejected", result.rejected_updates)
                         .set("staleness", result.staleness)
                         .set("steps_per_update", result.steps_per_update)
                         .set("first_step_seconds", result.first_step_seconds)
                         .set("batch_size", batch_size)
                         .set("workers", int64_t{result.workers})
                         .set("buckets", int64_t{result.loop.buckets})
                         .set("rule", result.rule)
                         .set("device", result.device)
                         .set("precision", result.precision)
                         .set("libraries", result.libraries)
                         .set("left_out", result.left_out)
                         .json();
  if (!result.profile.empty()) {
    json.insert(json.size() - 1, ", \"profile\": " + profile_json(result.profile));
  }
  fmt::print("{}\n", json);
}

void print_profile(const std::vector<TaskProfile>& tasks) {
  double total = 0;
  for (const TaskProfile& task : tasks) total += task.seconds;
  fmt::print("\n{:>9} {:>6} {:>8} {:>7}  {}\n", "ms", "share", "TFLOP/s", "GB/s", "op");
  for (const TaskProfile& task : tasks) {
    const std::string flops =
        task.flops > 0 ? fmt::format("{:.3g}", per_second(task.flops, task) / 1e12) : "";
    fmt::print("{:9.4f} {:5.1f}% {:>8} {:7.1f}  {}\n", 1e3 * task.seconds,
               100 * task.seconds / total, flops, per_second(task.bytes, task) / 1e9, task.name);
  }
  fmt::print("{:9.4f} {:23}  all ops, each timed alone\n", 1e3 * total, "");
}

void print_text(const BenchResult& result) {
  fmt::print("{:.4f} ms per step, {:.0f} images per second\n", result.ms_per_step,
             result.images_per_second);
  fmt::print("rounds         {:.4f} ms; {} steps, {} rejected\n", fmt::join(result.rounds_ms, " "),
             result.steps, result.rejected_updates);
  fmt::print("first step     {:.2f} s after the start\n", result.first_step_seconds);
  fmt::print("device         {}, {}\n", result.device, result.precision);
  fmt::print("device memory  {}\n", human_bytes(static_cast<double>(result.peak_device_bytes)));
  fmt::print("workers        {}, rule {}, staleness {:.2f}\n", result.workers, result.rule,
             result.staleness);
  fmt::print("transport      {}, buckets {}, {} per step\n", result.loop.transport,
             result.loop.buckets, human_bytes(result.master_bytes_per_step));
  fmt::print("libraries      {}\n", result.libraries);
  if (!result.left_out.empty()) fmt::print("left out       {}\n", result.left_out);
  if (!result.profile.empty()) print_profile(result.profile);
}

class Bench : public Command {
  void declare(Flags& flags) override {
    flags_ = flags;
    // At full rates many networks diverge on noise, and a rejected update is cheaper than a real
    // one.
    options_.policy.rate_scale = 1e-3;
    flags.argument("NET.cfg", options_.network.path, "The network");
    flags.add("--classes", bench_.classes, "How many classes the random labels have");
    flags.add("--seconds", bench_.seconds, "How long to measure for, at least");
    flags.add("--rounds", bench_.rounds, "The result is the median of this many");
    flags.add("--profile", bench_.profile, "Also time each op alone");
    flags.add("--json", json_, "Print one JSON object");
    declare_training(flags, options_);
  }

  bool is_job() const override { return true; }
  launch::JobShape job_shape() override {
    note_omitted(flags_.value(), options_);
    return shape_of(options_);
  }

  void run() override {
    note_omitted(flags_.value(), options_);
    const std::optional<BenchResult> result = bench(options_, bench_);
    if (!result) return;
    if (result->rejected_updates > 0) {
      log::warn(
          "{} gradients were not finite, so their updates cost too little; lower --rate-scale",
          result->rejected_updates);
    }
    json_ ? print_json(*result, options_.batch_size) : print_text(*result);
  }

  std::optional<Flags> flags_;
  TrainOptions options_;
  BenchOptions bench_;
  bool json_ = false;
};

const Registration<Bench> kBench("bench", "Time the training loop on random data");

}  // namespace
}  // namespace fastnet::tools
