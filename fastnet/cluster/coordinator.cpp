#include "fastnet/cluster/coordinator.h"

#include <algorithm>
#include <map>
#include <utility>

#include "fastnet/core/log.h"

namespace fastnet::cluster {

using dist::Offer;

std::vector<int> rank_range(int begin, int end) {
  std::vector<int> ranks;
  for (int rank = begin; rank < end; ++rank) ranks.push_back(rank);
  return ranks;
}

bool has_spare_core(const dist::RankInfo& rank) {
  return rank.on_gpu() && (rank.pinned || rank.cores >= dist::launcher_seat().local_size);
}

Coordinator::Coordinator(const Deadlines& deadlines, std::function<Backend&(int)> open)
    : deadlines_(deadlines), open_(std::move(open)), ranks_(dist::mpi::size()) {
  for (int rank = 1; rank < size(); ++rank) members_.emplace_back(rank);
}

void Coordinator::rendezvous(const dist::RankInfo& own) {
  ranks_[0] = own;
  gather(rank_range(1, size()), kHello,
         [this](int rank, const dist::RankInfo& info) { ranks_[rank] = info; });
}

Backend& Coordinator::assign_roles(int first_worker) {
  first_worker_ = first_worker;
  backend_ = &open_(threads_for(0));
  for (int rank = 1; rank < size(); ++rank) send(rank, kThreadCount, threads_for(rank));
  return *backend_;
}

// Workers with the same mask divide it. Masters are mostly idle, so they do not count.
int Coordinator::threads_for(int rank) const {
  const dist::RankInfo& own = ranks_[rank];
  int sharing = 0;
  for (int other = 0; other < size(); ++other) {
    if (is_worker(other) && ranks_[other].host == own.host && ranks_[other].affinity == own.affinity) ++sharing;
  }
  return std::max(1, own.cores / std::max(1, sharing));
}

dist::Backoff Coordinator::backoff() const { return dist::Backoff(has_spare_core(ranks_[0])); }

void Coordinator::reach(Member& member, const std::function<void()>& talk) {
  if (member.gone) return;
  try {
    const dist::Link* link = links_.find(member.rank());
    if (link != nullptr && !link->failure().empty()) throw dist::PeerLost(link->failure());
    talk();
  } catch (const dist::PeerLost& lost) {
    log::warn("{} {}", is_worker(member.rank()) ? "worker" : "master", lost.what());
    member.gone = true;
  }
}

void Coordinator::send_bytes(int rank, dist::Kind kind, std::string body) {
  Member& member = (*this)[rank];
  reach(member, [&] { member.channel.send(kind, std::move(body)); });
}

std::optional<dist::Message> Coordinator::receive(int rank) {
  Member& member = (*this)[rank];
  std::optional<dist::Message> message;
  reach(member, [&] { message = member.channel.receive(); });
  if (!message || !kFailure.matches(*message)) return message;
  const Failure failure = kFailure.read(*message);
  const std::string text = fmt::format("rank {}: {}", rank, failure.text);
  if (failure.bad_input) throw InputError(text);
  throw Error(text);
}

void Coordinator::gather_messages(std::vector<int> ranks,
                                  const std::function<void(int, const dist::Message&)>& take) {
  const auto settled = [&](int rank) {
    const std::optional<dist::Message> message = receive(rank);
    if (message) take(rank, *message);
    return message || (*this)[rank].gone;
  };
  const auto poll = [&] {
    std::erase_if(ranks, settled);
    return ranks.empty() ? dist::Poll::done : dist::Poll::idle;
  };
  if (dist::poll_until(deadlines_.startup, poll)) return;
  for (const int rank : ranks) (*this)[rank].silent = true;
  throw Error(fmt::format("rank {} has not answered in {} s of start-up; see --startup-timeout",
                          ranks.front(), deadlines_.startup));
}

std::vector<std::string> Coordinator::make_links(std::vector<Offer> offers) {
  std::vector<std::string> refusals(offers.size());
  open_ends(offers, &Offer::master, refusals);  // first, since they fill in the handles
  open_ends(offers, &Offer::worker, refusals);
  return refusals;
}

void Coordinator::open_ends(std::vector<Offer>& offers, int Offer::*end,
                            std::vector<std::string>& refusals) {
  std::map<int, std::deque<size_t>> asked;  // which offers, by rank
  for (size_t i = 0; i < offers.size(); ++i) {
    const int rank = offers[i].*end;
    if (!refusals[i].empty()) continue;
    if (rank == 0) {
      refusals[i] = links_.open(backend_->device(), offers[i]);
    } else {
      send(rank, kLinkOffer, offers[i]);
      asked[rank].push_back(i);
    }
  }
  std::vector<int> awaited;  // a rank appears once for each answer that it owes
  for (const auto& [rank, indices] : asked) awaited.insert(awaited.end(), indices.size(), rank);
  gather(awaited, kLinkAnswer, [&](int rank, const LinkAnswer& answer) {
    const size_t i = asked[rank].front();
    asked[rank].pop_front();
    offers[i] = answer.offer;
    if (!answer.refusal.empty()) refusals[i] = fmt::format("rank {}: {}", rank, answer.refusal);
  });
}

bool Coordinator::keep_alive() {
  constexpr double kBeatsPerDeadline = 8;
  const double now = dist::now_seconds();
  if (now - last_heartbeat_ > deadlines_.master / kBeatsPerDeadline) {
    last_heartbeat_ = now;
    for (const Member& member : members_) {
      if (!member.silent) send(member.rank(), kHeartbeat);
    }
  }
  return links_.poll();
}

void Coordinator::shut_down() {
  if (dist::mpi::abandoned()) return;
  // Workers go first: they need the other masters to take their last gradients.
  shut_down_ranks(true);
  shut_down_ranks(false);
  for (const Member& member : members_) {
    if (member.gone) continue;
    log::warn("rank {} does not answer, so the job is ended by force", member.rank());
    dist::mpi::abandon();
  }
}

void Coordinator::shut_down_ranks(bool workers) {
  constexpr double kLastChanceSeconds = 0.5;
  std::vector<int> awaited = rank_range(1, size());
  std::erase_if(awaited, [&](int rank) { return is_worker(rank) != workers; });
  for (const int rank : awaited) send(rank, kShutdown);
  dist::WatchClock clock;
  const auto settled = [&](int rank) {
    Member& member = (*this)[rank];
    reach(member, [&member] {
      const std::optional<dist::Message> message = member.channel.receive();
      member.gone = message && kGoodbye.matches(*message);
    });
    return member.gone || (member.silent && clock.seconds() > kLastChanceSeconds);
  };
  dist::poll_until(deadlines_.worker, [&] {
    keep_alive();
    std::erase_if(awaited, settled);
    if (awaited.empty()) return dist::Poll::done;
    return links_.under_way() ? dist::Poll::transferring : dist::Poll::idle;
  });
}

}  // namespace fastnet::cluster
