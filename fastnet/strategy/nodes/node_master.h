#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "fastnet/dist/waiting.h"
#include "fastnet/strategy/nodes/messages.h"
#include "fastnet/strategy/nodes/sum_exchange.h"

namespace fastnet::training {

// The master of one node, rank 0's included. It serves the node's workers without asking rank 0,
// adds up their gradients, and owns a shard.
class NodeMaster {
 public:
  NodeMaster(const JobSpec& spec, const Exchange& exchange, Backend& backend, Precision precision,
             int buckets, dist::Links& links, optim::Optimizer& optimizer,
             const Deadlines& deadlines);

  void obey(const NodeCommand& command);
  // Call it after Links::poll(), until it gives nothing. Throws PeerLost if another master is lost.
  std::optional<NodeReport> poll();

 private:
  struct Worker {
    Worker(int rank, dist::Link& own_link) : channel(rank, dist::mpi::Tag::node), link(own_link) {}

    dist::Channel channel;
    dist::Link& link;
    std::optional<dist::Assignment> next;  // that it has not been sent yet
    std::vector<int64_t> batches;          // that it computes
    std::optional<cluster::StepStats> stats;
    double assigned_at = 0;
    int64_t version = -1;       // of the weights in its slot
    int64_t needs_version = 0;  // under a quorum, the one that its last gradient goes into
  };

  void poll_worker(int index, NodeReport& report);
  dist::Actions listen(int index);
  dist::Actions check_deadline(int index);
  void perform(const dist::Actions& actions, NodeReport* report = nullptr);
  void add_gradient(Worker& worker, NodeReport& report);
  bool may_start(const Worker& worker) const;
  void start(Worker& worker);
  NodeStatus status() const;

  const JobSpec& spec_;
  Device& device_;
  dist::Links& links_;
  optim::Optimizer& optimizer_;
  Deadlines deadlines_;
  TransferPlan transfers_;  // of the whole network, to a worker
  std::deque<Worker> workers_;
  dist::Server server_;
  GradientSum sum_;
  SumExchange exchange_;
  std::unique_ptr<Event> written_;
  dist::WatchClock clock_;
  NodeStatus counts_;  // the parts of the status that nothing else knows
  NodeStatus reported_;
  int64_t seals_ = 0;
  int64_t open_gradients_ = 0;
  int64_t sealed_gradients_ = 0;
  int turn_ = 0;
};

// The ranks that have this one as their node's master.
std::vector<int> node_workers(const JobSpec& spec, int master);

}  // namespace fastnet::training
