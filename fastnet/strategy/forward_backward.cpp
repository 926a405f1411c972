#include "fastnet/strategy/forward_backward.h"

#include <algorithm>

#include "fastnet/core/log.h"
#include "fastnet/dist/mpi.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/runtime/process.h"
#include "fastnet/strategy/progressive_resizing.h"

namespace fastnet::training {

ForwardBackward::ForwardBackward(const JobSpec& spec, const Program& program, Backend& backend,
                                 CompileOptions compile, int threads)
    : device_(backend.device()),
      order_(spec.order()),
      batch_size_(spec.batch_size()),
      first_sample_(spec.sync() ? spec.share_begin(dist::mpi::rank()) : 0) {
  if (spec.sync()) batch_size_ = spec.share_begin(dist::mpi::rank() + 1) - first_sample_;
  executor_ = compile_for_training(spec, program, backend, std::move(compile));
  loader_ = make_training_loader(spec, device_, threads);
  if (!loader_->resident()) log::info("training images are {}", loader_->method());
}

void ForwardBackward::fetch(const dist::Assignment& assignment) {
  const double waited_before = loader_->waited_seconds();
  const std::vector<uint32_t> ids = own_ids(assignment.batch);
  share_ = static_cast<float>(ids.size()) / static_cast<float>(order_.size(assignment.batch));
  batch_ = loader_->fetch(order_.epoch(assignment.batch), ids);
  std::vector<uint32_t> skipped;
  for (const data::Skipped& image : loader_->skipped()) skipped.push_back(image.id);
  in_flight_.push_back({.batch = assignment.batch,
                        .samples = std::ssize(batch_.samples),
                        .skipped = std::move(skipped),
                        .data_wait_seconds = loader_->waited_seconds() - waited_before});
  if (loader_->resident()) return;
  std::vector<int64_t> upcoming = assignment.upcoming;
  upcoming.resize(std::min<size_t>(upcoming.size(), data::DataLoader::kLookahead));
  for (const int64_t batch : upcoming) {
    if (std::ranges::count(announced_, batch) > 0) continue;
    loader_->announce(order_.epoch(batch), own_ids(batch));
  }
  announced_ = upcoming;
}

std::vector<uint32_t> ForwardBackward::own_ids(int64_t batch) const {
  return order_.ids(batch, first_sample_, batch_size_);
}

cluster::StepStats ForwardBackward::collect() {
  cluster::StepStats stats = std::move(in_flight_.front());
  in_flight_.pop_front();
  stats.report = executor_->collect();
  stats.memory = memory_use();
  return stats;
}

cluster::MemoryUse ForwardBackward::memory_use() {
  constexpr double kRefreshSeconds = 0.5;  // asking the system costs a good part of a small step
  const double now = dist::now_seconds();
  if (now - memory_measured_at_ > kRefreshSeconds) {
    memory_ = {resident_bytes(), static_cast<int64_t>(device_.peak_bytes())};
    memory_measured_at_ = now;
  }
  return memory_;
}

}  // namespace fastnet::training
