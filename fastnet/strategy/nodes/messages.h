#pragma once

// Between rank 0 and each node's master. One round is:
//
//   rank 0   seal                      update
//   node          sums out, sums in -> reduced   -> weights out, weights in
//
// Workers go on meanwhile, and their gradients go into the node's next sum.

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "fastnet/cluster/messages.h"
#include "fastnet/optim/optimizer.h"
#include "fastnet/strategy/ps/remote_shards.h"

namespace fastnet::training {

struct NodeCommand {
  enum class Op {
    grant,   // these batches are the node's to compute
    seal,    // close the node's sum, and exchange it
    update,  // apply the sums, and exchange the weights
    stop,    // hand out no more work
  };

  Op op = Op::grant;
  std::vector<int64_t> batches;
  int64_t step = 0;  // this and the next two are of an update
  optim::Tally tally;
  float squared_norm = 0;  // of the sum of all sums
};

// Where a node stands. Plain bytes.
struct NodeStatus {
  bool started = false;  // no worker is still starting
  int workers = 0;       // that are neither dead nor silent
  int computing = 0;
  int64_t granted = 0;   // batches, in all
  int64_t version = -1;  // the updates, in this launch, that its weights have had
  int64_t discarded = 0;
  bool stopped = false;

  bool operator==(const NodeStatus&) const = default;
};

// What has happened at a node: at most one gradient, and then perhaps the end of a reduction.
struct NodeReport {
  NodeStatus status;
  std::vector<int64_t> returned;  // batches that it has no worker for
  std::vector<int> silent;        // ranks

  std::vector<int64_t> batches;  // of the gradient that it has added, if any
  int rank = 0;
  int64_t staleness = 0;
  cluster::StepStats stats;

  // It has its shard of every node's sum. Its own sum held this many of its gradients.
  std::optional<int64_t> reduced;
  float squared_norm = 0;  // of its shard
  ShardAck traffic;
};

auto fields(cluster::Codec /*codec*/, cluster::Is<NodeCommand> auto& m) {
  return std::tie(m.op, m.batches, m.step, m.tally, m.squared_norm);
}
auto fields(cluster::Codec /*codec*/, cluster::Is<NodeReport> auto& m) {
  return std::tie(m.status, m.returned, m.silent, m.batches, m.rank, m.staleness, m.stats,
                  m.reduced, m.squared_norm, m.traffic);
}

inline constexpr cluster::MessageType<NodeCommand> kNodeCommand{dist::Kind::node_command,
                                                                "node command"};
inline constexpr cluster::MessageType<NodeReport> kNodeReport{dist::Kind::node_report,
                                                              "node report"};

}  // namespace fastnet::training
