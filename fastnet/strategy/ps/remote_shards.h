#pragma once

// Masters other than rank 0 are shard servers. Each does to its shard what rank 0 does to its own,
// in the same order. So at any point in that order all shards are of one step.

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fastnet/cluster/client.h"
#include "fastnet/cluster/coordinator.h"
#include "fastnet/config/job_spec.h"
#include "fastnet/optim/optimizer.h"

namespace fastnet::training {

enum class ShardOp {
  assign,
  apply,
  send_parts,
  accumulate,
  send_norm,  // of the round's mean
  end_round,
};

struct ShardCommand {
  ShardOp kind = ShardOp::assign;
  int worker = 0;
  int64_t step = 0;
  float squared_norm = 0;
  size_t parts = 0;  // how many of the optimizer's
  optim::Tally tally{1, 0};
};

// A shard server has all of its part of a worker's gradient.
struct ShardAck {
  int worker = 0;
  size_t bytes_in = 0;  // so far, in all
  size_t bytes_out = 0;
  size_t device_bytes = 0;
};

// Rank 0's side. Each call throws an Error if a shard server is lost.
class RemoteShards {
 public:
  // The bytes of flat buffers, by shard server and then by part of the optimizer.
  using Parts = std::vector<std::vector<std::string>>;

  // `ranks` are those of shards 1 and up; by default ranks 1 and up.
  RemoteShards(cluster::Coordinator& coordinator, int masters, int workers,
               std::vector<int> ranks = {});

  const std::vector<int>& ranks() const { return ranks_; }
  // What poll() has heard from the masters of nodes, each with its shard's number.
  std::vector<std::pair<int, dist::Message>> take_node_reports() {
    return std::exchange(node_reports_, {});
  }

  void send(const ShardCommand& command);
  bool poll();  // whether anything came
  bool have_gradient(int worker) const { return awaited_[worker] == 0; }
  const std::vector<ShardAck>& latest_acks() const { return latest_; }
  // The first `parts` of each shard server's optimizer, as they are now. Blocks.
  Parts fetch(size_t parts);
  // Has them measure their shards of the round's mean, and gives the sum with `own()`. Blocks.
  float round_squared_norm(const std::function<float()>& own);

 private:
  void wait_for(const std::function<bool(size_t server)>& answered);

  cluster::Coordinator& coordinator_;
  std::vector<int> ranks_;
  std::vector<std::pair<int, dist::Message>> node_reports_;
  std::vector<int> awaited_;  // acknowledgements, by worker
  std::vector<ShardAck> latest_;
  Parts parts_;
  std::vector<std::optional<float>> norms_;
};

// Answers the command that RemoteShards::fetch() sends.
void send_parts(cluster::Client& client, const optim::Optimizer& optimizer,
                const dist::Message& command);
// A shard server's side. It ends only by throwing.
void run_shard_server(cluster::Client& client, const JobSpec& spec);

}  // namespace fastnet::training
