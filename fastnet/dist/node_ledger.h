#pragma once

// Rank 0's decisions under --masters per-node, as a state machine without a clock or MPI.
//
// A batch is granted to a node, added to that node's sum, and applied when a round takes the sum.
// Only then does it count, so a checkpoint never depends on a sum that some node still holds.

#include <cstdint>
#include <deque>
#include <set>
#include <span>
#include <vector>

#include "fastnet/dist/server.h"

namespace fastnet::dist {

class NodeLedger {
 public:
  struct Options {
    std::vector<int> workers;  // by node
    int64_t last_step = 0;
    int64_t batches_per_worker = 1;  // the most that a node holds, for each of its workers
  };

  NodeLedger(const Options& options, const Ledger& ledger);

  // The batches to send to a node now, which may be none.
  std::vector<int64_t> grant(int node);
  // Each throws an Error for a batch that the node does not hold.
  void on_added(int node, std::span<const int64_t> batches);
  void on_returned(int node, std::span<const int64_t> batches);
  void on_workers(int node, int alive) { nodes_[node].workers = alive; }
  // Every shard has applied the oldest of this node's added batches.
  void on_applied(int node, int64_t batches);

  int64_t step() const { return step_; }
  int64_t added() const;  // and not yet applied
  int workers() const;
  Ledger ledger() const;

 private:
  struct Node {
    int workers = 0;
    std::set<int64_t> held;
    std::deque<int64_t> added;
  };

  void release(int node, int64_t batch);

  int64_t last_step_;
  int64_t batches_per_worker_;
  std::vector<Node> nodes_;
  int64_t step_;
  int64_t next_;
  std::set<int64_t> returned_;
};

}  // namespace fastnet::dist
