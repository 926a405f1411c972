#include "fastnet/cluster/coordinator.h"

#include <algorithm>
#include <utility>

#include "fastnet/cluster/supervision.h"
#include "fastnet/core/log.h"
#include "fastnet/dist/host_ranks.h"
#include "fastnet/runtime/process.h"

namespace fastnet::cluster {

namespace {

constexpr double kLastChanceSeconds = 0.5;  // for a rank that has already missed a deadline

}  // namespace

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
    if (is_worker(other) && ranks_[other].host == own.host &&
        ranks_[other].affinity == own.affinity)
      ++sharing;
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
    notify(Notice::Kind::lost, member.rank());
  }
}

void Coordinator::send_bytes(int rank, dist::Kind kind, std::string body) {
  Member& member = (*this)[rank];
  reach(member, [&] { member.channel.send(kind, std::move(body)); });
}

std::optional<dist::Message> Coordinator::receive(int rank) {
  Member& member = (*this)[rank];
  if (member.unread.empty()) return read_channel(member);
  dist::Message message = std::move(member.unread.front());
  member.unread.pop_front();
  return message;
}

std::optional<dist::Message> Coordinator::read_channel(Member& member) {
  std::optional<dist::Message> message;
  reach(member, [&] { message = member.channel.receive(); });
  if (message && kRollCall.matches(*message)) {
    member.answered_call = kRollCall.read(*message);
    return read_channel(member);
  }
  if (!message || !kFailure.matches(*message)) return message;
  const Failure failure = kFailure.read(*message);
  const std::string text = fmt::format("rank {}: {}", member.rank(), failure.text);
  if (failure.bad_input) throw InputError(text);
  throw RankFailed(text);
}

void Coordinator::listen(int rank) {
  Member& member = (*this)[rank];
  if (auto message = read_channel(member)) member.unread.push_back(std::move(*message));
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

void Coordinator::wait_until(const std::function<bool()>& condition, const std::string& what) {
  const auto poll = [&] {
    links_.poll();
    for (int rank = 1; rank < size(); ++rank) listen(rank);
    if (condition()) return dist::Poll::done;
    return links_.under_way() ? dist::Poll::transferring : dist::Poll::idle;
  };
  if (dist::poll_until(deadlines_.startup, poll)) return;
  const std::vector<int> silent = roll_call(rank_range(1, size()), kLastChanceSeconds);
  throw Error(
      fmt::format("{}{} has not ended in {} s; see --startup-timeout",
                  silent.empty() ? "" : fmt::format("rank {} is silent, so ", silent.front()), what,
                  deadlines_.startup));
}

std::vector<int> Coordinator::roll_call(std::vector<int> ranks, double seconds) {
  ++roll_calls_;
  for (const int rank : ranks) send(rank, kRollCall, roll_calls_);
  dist::poll_until(seconds, [&] {
    keep_alive();
    std::erase_if(ranks, [this](int rank) {
      listen(rank);
      return (*this)[rank].answered_call == roll_calls_;
    });
    const bool all_gone =
        std::ranges::all_of(ranks, [this](int rank) { return (*this)[rank].gone; });
    return all_gone ? dist::Poll::done : dist::Poll::idle;
  });
  for (const int rank : ranks) (*this)[rank].silent = true;
  return ranks;
}

void Coordinator::require_masters(const std::vector<int>& ranks) {
  constexpr double kLeastSeconds = 3;  // so that a short --worker-timeout does not end the job
  const std::vector<int> silent = roll_call(ranks, std::max(kLeastSeconds, deadlines_.worker / 4));
  if (silent.empty()) return;
  dist::mpi::abandon();  // the workers are waiting for it, and cannot leave
  throw dist::PeerLost(fmt::format(
      "master rank {} on {} is silent past --worker-timeout, and training needs every master",
      silent.front(), ranks_[silent.front()].host));
}

const std::string& Coordinator::known_loss() {
  const int signal = stop_signal();
  if (size() == 1 || signal == std::exchange(examined_signal_, signal)) return known_loss_;
  if (signal == kRanksLostSignal && Supervision::from_environment()) {
    known_loss_ = "`fastnet launch` has lost touch with a rank";
  }
  // Without ULFM, mpirun sends the same signal for a rank's death as for Ctrl-C.
  if (signal != SIGTERM || dist::mpi::fault_tolerant()) return known_loss_;
  const std::optional<std::vector<int>> alive = dist::ranks_alive_on_host();
  for (int rank = 1; alive && rank < size(); ++rank) {
    const bool dead_here =
        ranks_[rank].host == ranks_[0].host && std::ranges::count(*alive, rank) == 0;
    if (!dead_here && !(*this)[rank].gone) continue;
    known_loss_ = fmt::format("rank {} has died, so mpirun is ending the job", rank);
    break;
  }
  return known_loss_;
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

void Coordinator::tell_to_leave(int rank) {
  if (!std::exchange((*this)[rank].told_to_leave, true)) send(rank, kShutdown);
}

void Coordinator::announce_shutdown() {
  for (int rank = 1; rank < size() && !dist::mpi::abandoned(); ++rank) tell_to_leave(rank);
}

void Coordinator::shut_down() {
  // Workers go first: they need the other masters to take their last gradients.
  const bool orderly = !dist::mpi::abandoned() && known_loss().empty() && shut_down_ranks(true) &&
                       shut_down_ranks(false);
  if (!orderly) dist::mpi::abandon();
}

// The outcome is written, so a rank that is slow to finish its step is not worth a long wait.
bool Coordinator::shut_down_ranks(bool workers) {
  constexpr double kLeaveSeconds = 7;
  std::vector<int> ranks = rank_range(1, size());
  std::erase_if(ranks, [&](int rank) { return is_worker(rank) != workers; });
  std::vector<int> awaited = ranks;
  for (const int rank : awaited) tell_to_leave(rank);
  dist::WatchClock clock;
  const auto settled = [&](int rank) {
    Member& member = (*this)[rank];
    reach(member, [&member] {
      const std::optional<dist::Message> message = member.channel.receive();
      member.gone = message && kGoodbye.matches(*message);
    });
    return member.gone || (member.silent && clock.seconds() > kLastChanceSeconds);
  };
  dist::poll_until(kLeaveSeconds, [&] {
    const bool moved = keep_alive();
    std::erase_if(awaited, settled);
    if (awaited.empty()) return dist::Poll::done;
    if (moved) return dist::Poll::progress;
    return links_.under_way() ? dist::Poll::transferring : dist::Poll::idle;
  });
  std::vector<int> staying = ranks;
  std::erase_if(staying, [this](int rank) { return (*this)[rank].gone; });
  if (staying.empty()) return true;
  // Where one is known to be frozen, the others may only be waiting for it.
  const auto silent =
      std::ranges::find_if(staying, [this](int rank) { return (*this)[rank].silent; });
  log::warn("rank {} does not answer, so the job is ended by force",
            silent != staying.end() ? *silent : staying.front());
  return false;
}

}  // namespace fastnet::cluster
