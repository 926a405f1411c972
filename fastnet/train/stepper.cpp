#include "fastnet/train/stepper.h"

#include <algorithm>

#include "fastnet/dist/mpi.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/train/log.h"
#include "fastnet/train/process.h"

namespace fastnet {

Stepper::Stepper(const Plan& plan, const Program& program, Backend& backend, CompileOptions compile,
                 int threads)
    : device_(backend.device()),
      order_(plan.order()),
      batch_size_(plan.batch_size()),
      first_sample_(plan.sync() ? dist::mpi::rank() * batch_size_ : 0) {
  compile.normalization = plan.preprocessing.normalization;
  executor_ = backend.compile(program, compile);
  feeder_ = data::make_feeder(plan.data.train, plan.preprocessing, device_,
                              plan.feeder_options(true, threads));
  if (!feeder_->resident()) log::info("training images are {}", feeder_->method());
}

void Stepper::fetch(const dist::Deal& deal) {
  const double waited_before = feeder_->waited_seconds();
  const std::vector<uint32_t> ids = own_ids(deal.batch);
  share_ = static_cast<float>(ids.size()) / static_cast<float>(order_.size(deal.batch));
  batch_ = feeder_->fetch(order_.epoch(deal.batch), ids);
  std::vector<uint32_t> skipped;
  for (const data::Skipped& image : feeder_->skipped()) skipped.push_back(image.id);
  in_flight_.push_back({.batch = deal.batch,
                        .samples = std::ssize(batch_.samples),
                        .skipped = std::move(skipped),
                        .data_wait_seconds = feeder_->waited_seconds() - waited_before});
  if (feeder_->resident()) return;
  for (const int64_t batch : deal.upcoming) {
    if (std::ranges::count(announced_, batch) > 0) continue;
    feeder_->announce(order_.epoch(batch), own_ids(batch));
  }
  announced_ = deal.upcoming;
}

std::vector<uint32_t> Stepper::own_ids(int64_t batch) const {
  return order_.ids(batch, first_sample_, batch_size_);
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
