#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "fastnet/cluster/messages.h"
#include "fastnet/config/job_spec.h"
#include "fastnet/dist/server.h"

namespace fastnet::training {

// Computes the gradients of numbered batches: what a worker and a single process have in common.
// A step is fetch(), load(), executor().run() for each bucket, and sooner or later collect().
class ForwardBackward {
 public:
  // `compile` says where the weights and the gradient are.
  ForwardBackward(const JobSpec& spec, const Program& program, Backend& backend,
                  CompileOptions compile, int threads);

  Executor& executor() const { return *executor_; }
  int in_flight() const { return static_cast<int>(in_flight_.size()); }

  void fetch(const dist::Assignment& assignment);
  float share() const { return share_; }  // this rank's, of the batch last fetched
  void load() { executor_->load(batch_); }
  cluster::StepStats collect();  // of the oldest step in flight; blocks until it has ended

 private:
  std::vector<uint32_t> own_ids(int64_t batch) const;
  cluster::MemoryUse memory_use();

  Device& device_;
  dist::SampleOrder order_;
  int64_t batch_size_;
  int64_t first_sample_;  // of each batch, which in synchronous training the ranks divide
  float share_ = 1;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<data::DataLoader> loader_;
  std::vector<int64_t> announced_;
  Batch batch_;
  std::deque<cluster::StepStats> in_flight_;
  cluster::MemoryUse memory_;
  double memory_measured_at_ = 0;
};

}  // namespace fastnet::training
