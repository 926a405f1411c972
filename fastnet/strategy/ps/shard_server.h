#pragma once

#include <memory>
#include <vector>

#include "fastnet/optim/optimizer.h"
#include "fastnet/strategy/ps/connections.h"

namespace fastnet::training {

// A master's side of its links: it takes gradients for its shard, and hands out that shard.
//
// Each worker has a slot of two buffers. They need no locks, because of the order of things: a
// worker sends a gradient only after it has all of the weights, which leave only after the update
// that read its last gradient; and they are overwritten only after its next one has arrived.
class ShardServer {
 public:
  ShardServer(int workers, const Exchange& exchange, int buckets, Backend& backend,
              CompileOptions compile, dist::Links& links, optim::Optimizer& optimizer);

  // Sends the present weights, and awaits a gradient.
  void assign(int worker, int64_t step);
  // Whether all of the gradient for the last assignment is here.
  bool has_gradient(int worker) const { return slots_[worker].link->settled(); }
  // Updates with the worker's gradient alone.
  void apply(int worker, int64_t step, float squared_norm, int64_t batches = 1);
  // Adds it to the round instead, and later updates with that. See Optimizer.
  void accumulate(int worker, optim::Tally tally);
  void end_round(int worker, int64_t step, float squared_norm);

 private:
  struct Slot {
    dist::Link* link = nullptr;
    TransferPlan transfers;
    std::unique_ptr<Executor> multiply;
    bool multiplying = false;
    int64_t version = -1;  // of the weights in its outgoing buffer
  };

  static void multiply(Slot& slot);

  Queue& queue_;
  optim::Optimizer& optimizer_;
  std::vector<Slot> slots_;
  int64_t version_ = 0;                          // counts the updates
  std::vector<std::unique_ptr<Event>> written_;  // each bucket of the slot last written
};

}  // namespace fastnet::training
