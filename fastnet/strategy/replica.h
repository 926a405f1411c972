#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "fastnet/core/all_reduce.h"
#include "fastnet/optim/optimizer.h"
#include "fastnet/strategy/forward_backward.h"

namespace fastnet::training {

// One rank of data-parallel training: it holds all of the weights, computes its share of each
// batch, and updates its own copy.
//
// The host queues a few steps ahead of the device. Each update reads its gradient's norm on the
// device, so nothing waits for a result, unless the all-reduce itself runs on the host.
class Replica {
 public:
  using MakeAllReduce = std::function<std::unique_ptr<AllReduce>(void* gradient)>;

  // The optimizer has its weights in place. A single process needs no all-reduce.
  Replica(const JobSpec& spec, Backend& backend, CompileOptions compile,
          optim::Optimizer& optimizer, int bucket_count, int threads,
          const MakeAllReduce& make_all_reduce = {});

  const void* working_copy() const { return working_; }
  int buckets() const { return static_cast<int>(buckets_.size()); }
  int in_flight() const { return static_cast<int>(in_flight_.size()); }

  bool can_launch() const;
  // Queues the forward and backward passes, the all-reduce and, if it can yet, the update.
  void launch(const dist::Assignment& assignment);
  // Moves the all-reduce along. Does not block.
  void poll();
  bool transferring() const;  // whether only polling is between a step and its end
  // Each step's statistics, once, as soon as this rank has computed its share. They tell rank 0
  // which rank an all-reduce is waiting for.
  std::optional<cluster::StepStats> take_own_stats();
  bool can_collect() const;
  // Of the oldest step in flight, with the norm of the whole gradient. Without an all-reduce it
  // blocks; with one, wait for can_collect().
  cluster::StepStats collect();

  // Gives up on the other ranks, and returns the steps in flight whose updates were made all the
  // same. The others change nothing. No step may follow.
  std::vector<cluster::StepStats> cancel();
  void synchronize();
  std::vector<TaskProfile> profile(int64_t step);

 private:
  struct Step {
    int64_t number = 0;
    int64_t samples = 0;  // on all ranks
    bool joins_round = false;
    bool update_queued = false;
    std::optional<float> squared_norm;  // of the all-reduce's sum, once it is here
    std::optional<cluster::StepStats> own;
  };

  Update begin_update(int64_t step);
  void queue_update(Step& step, const float* device_squared_norm);
  void add_to_round(Step& step);

  optim::Optimizer& optimizer_;
  dist::SampleOrder order_;
  int64_t planned_steps_;
  Device& device_;
  std::vector<Bucket> buckets_;
  Buffer gradient_;
  Buffer working_buffer_;  // empty in fp32, where the weights themselves serve
  void* working_;
  std::unique_ptr<ForwardBackward> forward_backward_;
  std::unique_ptr<Queue> side_queue_;
  std::vector<std::unique_ptr<Event>> updated_;  // one for each bucket
  std::deque<Step> in_flight_;
  std::unique_ptr<AllReduce> all_reduce_;  // last, so that it stops waiting for others first
};

}  // namespace fastnet::training
