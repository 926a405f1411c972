#include "fastnet/train/crew.h"

#include <algorithm>
#include <utility>

#include "fastnet/train/log.h"
#include "fastnet/train/protocol.h"

namespace fastnet {

using dist::Kind;
using dist::Transport;

bool has_spare_core(const dist::RankInfo& rank) {
  return rank.on_gpu() && (rank.pinned || rank.cores >= dist::launcher_seat().local_size);
}

Crew::Crew(const Deadlines& deadlines) : deadlines_(deadlines), ranks_(dist::mpi::size()) {
  for (int rank = 1; rank < dist::mpi::size(); ++rank) members_.emplace_back(rank);
}

void Crew::greet(const dist::RankInfo& own) {
  ranks_[0] = own;
  gather([this](Member& member, const std::string& body) {
    ranks_[member.rank()] = decode<dist::RankInfo>(body);
  });
  for (Member& member : members_) {
    reach(member, [&] { member.channel.send(Kind::welcome, encode(threads_for(member.rank()))); });
  }
}

// Workers with the same mask divide it. The master is mostly idle, so it does not count.
int Crew::threads_for(int rank) const {
  const dist::RankInfo& own = ranks_[rank];
  const auto sharing = std::count_if(ranks_.begin() + 1, ranks_.end(), [&own](const auto& other) {
    return other.host == own.host && other.affinity == own.affinity;
  });
  return std::max(1, own.cores / std::max(1, static_cast<int>(sharing)));
}

dist::Backoff Crew::backoff() const { return dist::Backoff(has_spare_core(ranks_[0])); }

void Crew::reach(Member& member, const std::function<void()>& talk) {
  if (member.gone) return;
  try {
    talk();
  } catch (const dist::PeerLost& lost) {
    log::warn("worker {}", lost.what());
    member.gone = true;
  }
}

std::optional<dist::Message> Crew::receive(Member& member) {
  std::optional<dist::Message> message = member.channel.receive();
  if (!message || message->kind != Kind::failure) return message;
  const auto failure = decode<Failure>(message->body);
  const std::string text = fmt::format("rank {}: {}", member.rank(), failure.text);
  if (failure.bad_input) throw InputError(text);
  throw Error(text);
}

void Crew::tell_all(Kind kind, const std::string& body) {
  for (Member& member : members_) reach(member, [&] { member.channel.send(kind, body); });
}

void Crew::gather(const std::function<void(Member&, const std::string&)>& take) {
  std::vector<Member*> awaited;
  for (Member& member : members_) awaited.push_back(&member);
  const auto settled = [&take](Member* member) {
    std::optional<dist::Message> message;
    reach(*member, [&] { message = receive(*member); });
    if (message) take(*member, message->body);
    return message || member->gone;
  };
  dist::WatchClock clock;
  dist::Backoff backoff;
  for (; std::erase_if(awaited, settled), !awaited.empty(); backoff.pause()) {
    if (clock.seconds() < deadlines_.startup) continue;
    for (Member* member : awaited) member->silent = true;
    throw Error(fmt::format("rank {} has not answered in {} s of start-up; see --startup-timeout",
                            awaited.front()->rank(), deadlines_.startup));
  }
}

Transport Crew::connect(Transport wanted, size_t bytes, size_t chunk_bytes) {
  for (const Transport transport : {Transport::ipc, Transport::device, Transport::host}) {
    if (transport < wanted) continue;
    const std::string why_not = try_transport(transport, bytes, chunk_bytes);
    if (why_not.empty()) return transport;
    if (transport == Transport::host) throw Error(why_not);
    log::warn("the {} transport cannot be used: {}", to_string(transport), why_not);
  }
  return Transport::host;
}

std::string Crew::try_transport(Transport transport, size_t bytes, size_t chunk_bytes,
                                std::optional<int> only_rank) {
  std::string why_not = dist::obstacle(transport, ranks_);
  if (!why_not.empty()) return why_not;
  // Each worker lets go of its old link before it answers, and only then may ours be freed.
  std::vector<std::unique_ptr<dist::Link>> old_links;
  for (Member& member : members_) {
    dist::Offer offer{.transport = transport,
                      .bytes = only_rank.value_or(member.rank()) == member.rank() ? bytes : 0,
                      .chunk_bytes = chunk_bytes,
                      .same_device = ranks_[0].shares_device_with(ranks_[member.rank()])};
    old_links.push_back(std::move(member.link));
    try {
      if (offer.bytes > 0)
        member.link = dist::make_master_link(backend_->device(), member.rank(), offer);
    } catch (const Error& error) {
      why_not = error.what();
      offer.bytes = 0;
    }
    reach(member, [&] { member.channel.send(Kind::offer, encode(offer)); });
  }
  gather([&why_not](Member& member, const std::string& refusal) {
    if (!refusal.empty()) why_not = fmt::format("rank {}: {}", member.rank(), refusal);
  });
  if (why_not.empty()) tell_all(Kind::agreed);
  return why_not;
}

void Crew::move_links() {
  for (Member& member : members_) {
    if (!member.link) continue;
    reach(member, [&member] {
      member.link->out.flush();
      member.link->in.missing();
    });
  }
}

void Crew::keep_alive() {
  constexpr double kBeatsPerDeadline = 8;
  move_links();
  const double now = dist::now_seconds();
  if (now - last_heartbeat_ < deadlines_.master / kBeatsPerDeadline) return;
  last_heartbeat_ = now;
  for (Member& member : members_) {
    if (!member.silent) reach(member, [&member] { member.channel.send(Kind::heartbeat); });
  }
}

bool Crew::transferring() const {
  return std::ranges::any_of(members_, [](const Member& member) {
    return !member.gone && !member.silent && member.link && member.link->under_way();
  });
}

void Crew::dismiss() {
  constexpr double kLastChanceSeconds = 0.5;
  tell_all(Kind::dismissal);
  dist::WatchClock clock;
  const auto awaited = [&](const Member& member) {
    const double deadline = member.silent ? kLastChanceSeconds : deadlines_.worker;
    return !member.gone && clock.seconds() < deadline;
  };
  for (dist::Backoff backoff; std::ranges::any_of(members_, awaited);
       backoff.pause(transferring())) {
    move_links();
    for (Member& member : members_) {
      reach(member, [&member] {
        const std::optional<dist::Message> message = member.channel.receive();
        member.gone = message && message->kind == Kind::goodbye;
      });
    }
  }
  for (const Member& member : members_) {
    if (member.gone) continue;
    log::warn("rank {} does not answer, so the job is ended by force", member.rank());
    dist::mpi::abandon();
  }
}

}  // namespace fastnet
