#include "fastnet/strategy/ps/connections.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "fastnet/cluster/messages.h"
#include "fastnet/core/log.h"
#include "fastnet/strategy/buckets.h"

namespace fastnet::training {
namespace {

using dist::Offer;
using dist::Transport;

class Negotiation {
 public:
  Negotiation(cluster::Coordinator& coordinator, const JobSpec& spec)
      : coordinator_(coordinator), options_(spec.options), one_size_(spec.stages.size() <= 1) {}

  void add(int master, int worker, size_t bytes) {
    Offer& offer = open_.emplace_back(first_offer(master, worker));
    offer.weights_bytes = offer.gradient_bytes = bytes;
    offer.factors = false;
  }

  void add_all_pairs(int masters, const Exchange& exchange) {
    for (int master = 0; master < masters; ++master) {
      const std::array plans = {exchange.transfer_plan(master, false),
                                exchange.transfer_plan(master, true)};
      for (int worker = masters; worker < coordinator_.size(); ++worker) {
        Offer offer = first_offer(master, worker);
        offer.weights_bytes = plans[offer.factors ? 1 : 0].weights_bytes;
        offer.gradient_bytes = plans[offer.factors ? 1 : 0].gradient_bytes;
        open_.push_back(offer);
      }
    }
  }

  // Returns the transports in use.
  std::set<Transport> settle() {
    std::set<Transport> used;
    while (!open_.empty()) {
      for (Offer& offer : open_) pass_known_obstacles(offer);
      const std::vector<std::string> refusals = coordinator_.make_links(open_);
      std::vector<Offer> failed;
      for (size_t i = 0; i < open_.size(); ++i) {
        if (!refusals[i].empty()) {
          fall_back(failed.emplace_back(open_[i]), refusals[i]);
        } else if (!coordinator_[open_[i].worker].gone) {
          used.insert(open_[i].transport);
        }
      }
      open_ = std::move(failed);
    }
    return used;
  }

 private:
  Offer first_offer(int master, int worker) const {
    const dist::RankInfo& one = coordinator_.ranks()[master];
    const dist::RankInfo& other = coordinator_.ranks()[worker];
    const bool apart = one.host != other.host;
    const bool wanted_ipc = options_.transport == "ipc";
    const Transport wanted = dist::parse_transport(options_.transport);
    // Within a node, moving a product costs less than making it again.
    return {.master = master,
            .worker = worker,
            .transport = apart && !wanted_ipc ? std::max(wanted, Transport::device) : wanted,
            .chunk_bytes = static_cast<size_t>(options_.chunk_bytes),
            .same_device = one.shares_device_with(other),
            .factors = options_.policy.accumulate == 1 &&  // a sum of products has no such factors
                       one_size_ &&
                       (options_.factors == "on" || (options_.factors == "auto" && apart))};
  }

  void pass_known_obstacles(Offer& offer) {
    while (true) {
      const std::string why =
          obstacle(offer.transport, coordinator_.ranks(), offer.master, offer.worker);
      if (why.empty()) return;
      fall_back(offer, why);
    }
  }

  void fall_back(Offer& offer, const std::string& why) {
    if (offer.transport == Transport::host) throw Error(why);
    if (!coordinator_[offer.worker].gone && explained_.insert(offer.transport).second) {
      log::warn("the {} transport cannot be used: {}", to_string(offer.transport), why);
    }
    offer.transport = offer.transport == Transport::ipc ? Transport::device : Transport::host;
  }

  cluster::Coordinator& coordinator_;
  const TrainOptions& options_;
  bool one_size_;  // a worker finds the factors in one program only
  std::vector<Offer> open_;
  std::set<Transport> explained_;
};

std::set<Transport> connect_nodes(Negotiation& negotiation, const JobSpec& spec,
                                  const Exchange& exchange, DType type) {
  const auto bytes = [&](int shard) { return exchange.shards()[shard].params.bytes(type); };
  for (int one = 0; one < spec.masters(); ++one) {
    for (int other = one + 1; other < spec.masters(); ++other) {
      negotiation.add(spec.master_rank(one), spec.master_rank(other), bytes(one) + bytes(other));
    }
  }
  // First, since a rank leaves the job as what it was at its last link.
  std::set<Transport> used = negotiation.settle();
  for (int rank = 0; rank < std::ssize(spec.node_masters); ++rank) {
    if (!spec.is_master(rank))
      negotiation.add(spec.node_masters[rank], rank, spec.network.params().bytes(type));
  }
  used.merge(negotiation.settle());
  return used;
}

}  // namespace

Exchange::Exchange(const Network& network, int batch_size, int masters, Precision precision,
                   bool per_node)
    : params_(network.params()),
      type_(storage_type(precision)),
      shards_(per_node ? dist::make_contiguous_shards(params_, masters)
                       : dist::make_shards(params_, masters)),
      factors_(find_factors(network.program(Mode::train, batch_size), type_)) {}

TransferPlan Exchange::transfer_plan(int master, bool with_factors, int buckets) const {
  return make_transfer_plan(params_, shards_[master], params_.buckets(buckets), type_,
                            with_factors ? factors_ : std::span<const Factors>());
}

Connections connect(cluster::Coordinator& coordinator, const JobSpec& spec,
                    const Exchange& exchange, Precision precision) {
  Negotiation negotiation(coordinator, spec);
  if (!spec.per_node()) negotiation.add_all_pairs(spec.masters(), exchange);
  const std::set<Transport> used =
      spec.per_node() ? connect_nodes(negotiation, spec, exchange, storage_type(precision))
                      : negotiation.settle();
  std::vector<std::string> names;
  names.reserve(used.size());
  for (const Transport transport : used) names.push_back(to_string(transport));
  const Transport slowest = used.empty() ? Transport::host : *used.rbegin();
  Connections connections{fmt::format("{}", fmt::join(names, "+")),
                          bucket_count(spec, precision, coordinator.ranks(), slowest)};
  coordinator.broadcast(cluster::kBucketCount, connections.buckets);
  return connections;
}

}  // namespace fastnet::training
