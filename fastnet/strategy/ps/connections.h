#pragma once

// Connecting every master to every worker, or under --masters per-node to its own and to the other
// masters.

#include <span>
#include <string>
#include <vector>

#include "fastnet/cluster/coordinator.h"
#include "fastnet/config/job_spec.h"
#include "fastnet/strategy/ps/transfer_plan.h"

namespace fastnet::training {

// What every rank derives from the plan, to know what goes over a link.
class Exchange {
 public:
  Exchange(const Network& network, int batch_size, int masters, Precision precision,
           bool per_node = false);
  Exchange(const JobSpec& spec, Precision precision)
      : Exchange(spec.network, spec.batch_size(), spec.masters(), precision, spec.per_node()) {}
  // As a worker sees it: a node's master gives it the whole network.
  static Exchange with_workers(const JobSpec& spec, Precision precision) {
    return {spec.network, spec.batch_size(), spec.per_node() ? 1 : spec.masters(), precision};
  }

  const std::vector<dist::Shard>& shards() const { return shards_; }
  TransferPlan transfer_plan(int master, bool with_factors, int buckets = 1) const;

 private:
  ParamLayout params_;
  DType type_;
  std::vector<dist::Shard> shards_;
  std::vector<Factors> factors_;
};

struct Connections {
  std::string transports;  // "ipc", or "ipc+device" if pairs differ
  int buckets = 1;
};

// Gives each pair the fastest transport that works, from the wanted one on, and logs why it passes
// one over. The other ranks are in Client::open_links(), and then get the bucket count.
Connections connect(cluster::Coordinator& coordinator, const JobSpec& spec,
                    const Exchange& exchange, Precision precision);

}  // namespace fastnet::training
