#pragma once

// Connecting every master to every worker.

#include <span>
#include <string>
#include <vector>

#include "fastnet/train/crew.h"
#include "fastnet/train/plan.h"
#include "fastnet/train/routing.h"

namespace fastnet {

// What every rank derives from the plan, to know what goes over a link.
class Exchange {
 public:
  Exchange(const Network& network, int batch_size, int masters, Precision precision);
  Exchange(const Plan& plan, Precision precision)
      : Exchange(plan.network, plan.batch_size(), plan.masters(), precision) {}

  const std::vector<dist::Shard>& shards() const { return shards_; }
  Routing routing(int master, bool with_factors, int buckets = 1) const;

 private:
  ParamLayout params_;
  DType type_;
  std::vector<dist::Shard> shards_;
  std::vector<Factors> factors_;
};

struct Wiring {
  std::string transports;  // "ipc", or "ipc+device" if pairs differ
  int buckets = 1;
};

// Gives each pair the fastest transport that works, from the wanted one on, and logs why it passes
// one over. The other ranks are in Uplink::connect(), which gives them the bucket count.
Wiring connect(Crew& crew, const Plan& plan, const Exchange& exchange, Precision precision);

// How many buckets suit these ranks, given the size of a working copy.
int choose_buckets(size_t bytes, std::span<const dist::RankInfo> ranks, dist::Transport slowest);
// That, unless the user has chosen.
int bucket_count(const Plan& plan, Precision precision, std::span<const dist::RankInfo> ranks,
                 dist::Transport slowest);

}  // namespace fastnet
