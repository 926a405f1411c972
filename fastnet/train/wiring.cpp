#include "fastnet/train/wiring.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "fastnet/train/log.h"
#include "fastnet/train/protocol.h"

namespace fastnet {
namespace {

using dist::Offer;
using dist::Transport;

class Negotiation {
 public:
  Negotiation(Crew& crew, const Plan& plan, const Exchange& exchange)
      : crew_(crew), options_(plan.options) {
    for (int master = 0; master < plan.masters(); ++master) {
      const std::array routings = {exchange.routing(master, false), exchange.routing(master, true)};
      for (int worker = plan.masters(); worker < crew.size(); ++worker) {
        Offer offer = first_offer(master, worker);
        offer.weights_bytes = routings[offer.factors ? 1 : 0].weights_bytes;
        offer.gradient_bytes = routings[offer.factors ? 1 : 0].gradient_bytes;
        open_.push_back(offer);
      }
    }
  }

  // Returns the transports in use.
  std::set<Transport> settle() {
    std::set<Transport> used;
    while (!open_.empty()) {
      for (Offer& offer : open_) pass_known_obstacles(offer);
      const std::vector<std::string> refusals = crew_.make_links(open_);
      std::vector<Offer> failed;
      for (size_t i = 0; i < open_.size(); ++i) {
        if (!refusals[i].empty()) {
          fall_back(failed.emplace_back(open_[i]), refusals[i]);
        } else if (!crew_[open_[i].worker].gone) {
          used.insert(open_[i].transport);
        }
      }
      open_ = std::move(failed);
    }
    return used;
  }

 private:
  Offer first_offer(int master, int worker) const {
    const dist::RankInfo& one = crew_.ranks()[master];
    const dist::RankInfo& other = crew_.ranks()[worker];
    const bool apart = one.host != other.host;
    const bool wanted_ipc = options_.transport == "ipc";
    const Transport wanted = dist::parse_transport(options_.transport);
    // Within a node, moving a product costs less than making it again.
    return {.master = master,
            .worker = worker,
            .transport = apart && !wanted_ipc ? std::max(wanted, Transport::device) : wanted,
            .chunk_bytes = static_cast<size_t>(options_.chunk_bytes),
            .same_device = one.shares_device_with(other),
            .factors = options_.factors == "on" || (options_.factors == "auto" && apart)};
  }

  void pass_known_obstacles(Offer& offer) {
    while (true) {
      const std::string why = obstacle(offer.transport, crew_.ranks(), offer.master, offer.worker);
      if (why.empty()) return;
      fall_back(offer, why);
    }
  }

  void fall_back(Offer& offer, const std::string& why) {
    if (offer.transport == Transport::host) throw Error(why);
    if (!crew_[offer.worker].gone && explained_.insert(offer.transport).second) {
      log::warn("the {} transport cannot be used: {}", to_string(offer.transport), why);
    }
    offer.transport = offer.transport == Transport::ipc ? Transport::device : Transport::host;
  }

  Crew& crew_;
  const TrainOptions& options_;
  std::vector<Offer> open_;
  std::set<Transport> explained_;
};

}  // namespace

Exchange::Exchange(const Network& network, int batch_size, int masters, Precision precision)
    : params_(network.params()),
      type_(storage_type(precision)),
      shards_(dist::make_shards(params_, masters)),
      factors_(find_factors(network.program(Mode::train, batch_size), type_)) {}

Routing Exchange::routing(int master, bool with_factors, int buckets) const {
  return make_routing(params_, shards_[master], params_.buckets(buckets), type_,
                      with_factors ? factors_ : std::span<const Factors>());
}

Wiring connect(Crew& crew, const Plan& plan, const Exchange& exchange, Precision precision) {
  const std::set<Transport> used = Negotiation(crew, plan, exchange).settle();
  std::vector<std::string> names;
  names.reserve(used.size());
  for (const Transport transport : used) names.push_back(to_string(transport));
  const Transport slowest = used.empty() ? Transport::host : *used.rbegin();
  Wiring wiring{fmt::format("{}", fmt::join(names, "+")),
                bucket_count(plan, precision, crew.ranks(), slowest)};
  crew.tell_all(dist::Kind::agreed, encode(wiring.buckets));
  return wiring;
}

int bucket_count(const Plan& plan, Precision precision, std::span<const dist::RankInfo> ranks,
                 Transport slowest) {
  if (plan.options.buckets > 0) return static_cast<int>(plan.options.buckets);
  return choose_buckets(plan.network.params().bytes(storage_type(precision)), ranks, slowest);
}

int choose_buckets(size_t bytes, std::span<const dist::RankInfo> ranks, Transport slowest) {
  constexpr size_t kLargeBytes = size_t{16} << 20;
  constexpr int kOverlapping = 4;
  const dist::RankInfo& master = ranks.front();
  const bool one_device = std::ranges::all_of(
      ranks, [&master](const dist::RankInfo& rank) { return rank.shares_device_with(master); });
  if (bytes < kLargeBytes || (one_device && !master.on_gpu())) return 1;
  // A lone rank overlaps the update of the large late layers with the next forward pass.
  if (ranks.size() == 1) return 2;
  // Processes take turns on a GPU and pay for every turn, so there is nothing to overlap.
  return one_device && slowest != Transport::host ? 1 : kOverlapping;
}

}  // namespace fastnet
