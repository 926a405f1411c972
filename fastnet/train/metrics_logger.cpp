#include "fastnet/train/metrics_logger.h"

#include <algorithm>
#include <utility>

#include "fastnet/core/format.h"
#include "fastnet/core/log.h"
#include "fastnet/runtime/process.h"

namespace fastnet::training {
namespace {

double ratio(auto amount, auto whole) {
  return whole > 0 ? static_cast<double>(amount) / static_cast<double>(whole) : 0;
}

}  // namespace

MetricsLogger::MetricsLogger(const Network& network, Steps steps, Device& device)
    : steps_(steps), device_(device), on_terminal_(log::on_terminal()), scores_(network) {
  start();  // for a launch that only tests
}

void MetricsLogger::start() { started_at_ = reported_at_ = dist::now_seconds(); }

void MetricsLogger::add(const StepResult& result) {
  const cluster::StepStats& stats = result.stats;
  stepped_at_ = dist::now_seconds();
  sums_.steps += result.steps;
  sums_.staleness += result.staleness * result.steps;
  sums_.max_staleness = std::max(sums_.max_staleness, result.staleness);
  sums_.data_wait_seconds += stats.data_wait_seconds;
  Worker& worker = workers_[result.rank];
  worker = {worker.steps + result.steps, worker.staleness + result.staleness * result.steps,
            stats.memory};
  if (!result.applied()) return;
  sums_.gradient_norm += std::sqrt(stats.report.squared_norm) * static_cast<double>(result.steps);
  scores_.add(stats.report, stats.samples);
}

double MetricsLogger::seconds_since_report() const { return stepped_at_ - reported_at_; }

double MetricsLogger::epoch(int64_t step) const { return ratio(step, steps_.per_epoch); }

double MetricsLogger::images_per_second() const {
  return ratio(scores_.samples(), seconds_since_report());
}

std::string MetricsLogger::time_left(int64_t step) const {
  const double per_step = ratio(dist::now_seconds() - started_at_, step - steps_.first);
  return human_seconds(per_step * static_cast<double>(steps_.last - step));
}

void MetricsLogger::show_progress(int64_t step) {
  constexpr double kRedrawSeconds = 0.2;
  constexpr int kWidth = 20;
  if (!on_terminal_ || scores_.samples() == 0 || stepped_at_ - drawn_at_ < kRedrawSeconds) return;
  drawn_at_ = stepped_at_;
  const auto filled = static_cast<size_t>(kWidth * ratio(step, steps_.last));
  log::status(fmt::format("[{:<{}}] epoch {:.2f}, loss {:.3f}, {:.0f} images/s, {} left",
                          std::string(filled, '='), kWidth, epoch(step), scores_.loss(),
                          images_per_second(), time_left(step)));
}

checkpoint::Record MetricsLogger::report(int64_t step,
                                         const std::optional<evaluation::Metrics>& test,
                                         std::optional<double> learning_rate) {
  checkpoint::Record record;
  record.set("step", step).set("epoch", epoch(step));
  scores_.write_to(record);
  record.set("images_per_second", images_per_second())
      .set("staleness", ratio(sums_.staleness, sums_.steps))
      .set("max_staleness", sums_.max_staleness)
      .set("gradient_norm", ratio(sums_.gradient_norm, sums_.steps))
      .set("steps", sums_.steps)
      .set("samples", scores_.samples())
      .set("seconds", std::max(0.0, seconds_since_report()))
      .set("data_wait_seconds", sums_.data_wait_seconds)
      .set("host_bytes", resident_bytes())
      .set("device_bytes", static_cast<int64_t>(device_.peak_bytes()))
      .set("device_free_bytes", static_cast<int64_t>(device_.free_bytes()));
  write_workers(record);
  if (learning_rate) record.set("learning_rate", evaluation::or_null(learning_rate));
  if (scores_.samples() > 0) log_training(step, learning_rate);
  if (test) {
    test->write_to(record, "test_");
    record.set("test_samples", test->samples())
        .set("test_seconds", dist::now_seconds() - std::max(stepped_at_, reported_at_));
    log::info("epoch {:.2f}, step {}: test {}", epoch(step), step, test->summary());
  }
  scores_.clear();
  sums_ = {};
  for (auto& [rank, worker] : workers_) worker = {.memory = worker.memory};
  reported_at_ = dist::now_seconds();
  return record;
}

void MetricsLogger::write_workers(checkpoint::Record& record) const {
  std::vector<int64_t> ranks;
  std::vector<int64_t> steps;
  std::vector<double> staleness;
  std::vector<int64_t> host_bytes;
  std::vector<int64_t> device_bytes;
  for (const auto& [rank, worker] : workers_) {
    ranks.push_back(rank);
    steps.push_back(worker.steps);
    staleness.push_back(ratio(worker.staleness, worker.steps));
    host_bytes.push_back(worker.memory.host);
    device_bytes.push_back(worker.memory.device);
  }
  record.set("worker_ranks", ranks)
      .set("worker_steps", steps)
      .set("worker_staleness", staleness)
      .set("worker_host_bytes", host_bytes)
      .set("worker_device_bytes", device_bytes);
}

void MetricsLogger::log_training(int64_t step, std::optional<double> learning_rate) {
  std::string line = fmt::format("epoch {:.2f}, step {}/{}: {}, {:.0f} images/s", epoch(step), step,
                                 steps_.planned, scores_.summary(), images_per_second());
  if (learning_rate) line += fmt::format(", lr {:.3g}", *learning_rate);
  if (workers_.size() > 1)
    line += fmt::format(", staleness {:.1f}", ratio(sums_.staleness, sums_.steps));
  log::info("{}, {} left", line, time_left(step));

  constexpr double kWorrying = 0.1;
  const double waiting = ratio(sums_.data_wait_seconds / seconds_since_report(), workers_.size());
  if (waiting < kWorrying || sums_.data_wait_seconds < 1 || std::exchange(warned_of_data_, true)) {
    return;
  }
  log::warn(
      "training waits for data {:.0f}% of the time; decode it once with `fastnet pack`, or give "
      "each worker more cores",
      100 * waiting);
}

}  // namespace fastnet::training
