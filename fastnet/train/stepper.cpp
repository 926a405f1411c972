#include "fastnet/train/stepper.h"

#include <algorithm>

#include "fastnet/dist/waiting.h"
#include "fastnet/train/log.h"
#include "fastnet/train/process.h"

namespace fastnet {

Stepper::Stepper(const Plan& plan, Backend& backend, CompileOptions compile, int threads)
    : device_(backend.device()), order_(plan.order()) {
  compile.normalization = plan.preprocessing.normalization;
  executor_ = backend.compile(plan.network.program(Mode::train, plan.batch_size(), compile.passes),
                              compile);
  feeder_ = data::make_feeder(plan.data.train, plan.preprocessing, device_,
                              plan.feeder_options(true, threads));
  if (!feeder_->resident()) log::info("training images are {}", feeder_->method());
}

void Stepper::fetch(const dist::Deal& deal) {
  const double waited_before = feeder_->waited_seconds();
  batch_ = feeder_->fetch(order_.epoch(deal.batch), order_.ids(deal.batch));
  std::vector<uint32_t> skipped;
  for (const data::Skipped& image : feeder_->skipped()) skipped.push_back(image.id);
  in_flight_.push_back({.batch = deal.batch,
                        .samples = std::ssize(batch_.samples),
                        .skipped = std::move(skipped),
                        .data_wait_seconds = feeder_->waited_seconds() - waited_before});
  if (feeder_->resident()) return;
  for (const int64_t batch : deal.upcoming) {
    if (std::ranges::count(announced_, batch) > 0) continue;
    feeder_->announce(order_.epoch(batch), order_.ids(batch));
  }
  announced_ = deal.upcoming;
}

Trailer Stepper::collect() {
  Trailer trailer = std::move(in_flight_.front());
  in_flight_.pop_front();
  trailer.report = executor_->collect();
  trailer.memory = memory_use();
  return trailer;
}

MemoryUse Stepper::memory_use() {
  constexpr double kRefreshSeconds = 0.5;  // asking the system costs a good part of a small step
  const double now = dist::now_seconds();
  if (now - memory_measured_at_ > kRefreshSeconds) {
    memory_ = {resident_bytes(), static_cast<int64_t>(device_.peak_bytes())};
    memory_measured_at_ = now;
  }
  return memory_;
}

}  // namespace fastnet
