#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "fastnet/dist/server.h"
#include "fastnet/train/plan.h"
#include "fastnet/train/protocol.h"

namespace fastnet {

// Computes the gradients of numbered batches: what a worker and a lone rank have in common.
// A step is fetch(), load(), executor().run() for each bucket, and sooner or later collect().
class Stepper {
 public:
  // `compile` says where the weights and the gradient are.
  Stepper(const Plan& plan, const Program& program, Backend& backend, CompileOptions compile,
          int threads);

  Executor& executor() const { return *executor_; }
  int in_flight() const { return static_cast<int>(in_flight_.size()); }

  void fetch(const dist::Deal& deal);
  float share() const { return share_; }  // this rank's, of the batch last fetched
  void load() { executor_->load(batch_); }
  Trailer collect();  // of the oldest step in flight; blocks until it has ended

 private:
  std::vector<uint32_t> own_ids(int64_t batch) const;
  MemoryUse memory_use();

  Device& device_;
  dist::SampleOrder order_;
  int64_t batch_size_;
  int64_t first_sample_;  // of each batch, which in synchronous training the ranks divide
  float share_ = 1;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<data::Feeder> feeder_;
  std::vector<int64_t> announced_;
  Batch batch_;
  std::deque<Trailer> in_flight_;
  MemoryUse memory_;
  double memory_measured_at_ = 0;
};

}  // namespace fastnet
