#include "fastnet/cluster/client.h"

#include <fmt/core.h>

#include "fastnet/cluster/coordinator.h"
#include "fastnet/core/failure.h"
#include "fastnet/dist/link_check.h"

namespace fastnet::cluster {

using dist::Kind;

// At first rank 0 may itself be waiting out the start-up deadline, for another rank.
Client::Client(const Deadlines& deadlines)
    : deadlines_(deadlines), patience_seconds_(2 * deadlines.startup) {}

int Client::rendezvous(const dist::RankInfo& own) {
  send(kHello, own);
  threads_ = receive(kThreadCount);
  backoff_ = dist::Backoff(has_spare_core(own));
  return threads_;
}

bool Client::poll() {
  const bool moved = links_.poll();
  std::optional<dist::Message> message;
  try {
    message = channel_.receive();
  } catch (const dist::PeerLost&) {
    dist::mpi::note_master_lost();
    throw;
  }
  if (!message) return moved;
  const Kind kind = message->kind;
  if (kind == Kind::assignment || kind == Kind::shard_command || kind == Kind::heartbeat) {
    patience_seconds_ = deadlines_.master;
  }
  if (kind == Kind::shutdown) {
    shutdown_requested_ = true;
  } else if (kind == Kind::roll_call) {
    send(kRollCall, kRollCall.read(*message));
  } else if (kind != Kind::heartbeat) {
    inbox_.push_back(std::move(*message));
  }
  return true;
}

void Client::wait_until(const std::function<bool()>& condition,
                        const std::function<bool()>& transferring) {
  bool met = false;
  const auto look = [&] {
    const bool progressed = poll();
    met = condition();
    if (met || progressed) return dist::Poll::done;  // a message may have changed the patience
    const bool busy = (transferring && transferring()) || links_.under_way() || !channel_.flush();
    return busy ? dist::Poll::transferring : dist::Poll::idle;
  };
  while (!met) {
    if (dist::poll_until(patience_seconds_, look, backoff_)) continue;
    dist::mpi::note_master_lost();
    throw dist::PeerLost(
        fmt::format("rank {}: the master (rank 0) has been silent for {} s; see --master-timeout",
                    dist::mpi::rank(), patience_seconds_));
  }
}

void Client::wait_unless_shut_down(const std::function<bool()>& condition) {
  wait_until([&] { return shutdown_requested_ || condition(); });
  if (shutdown_requested_) throw Shutdown{};  // NOLINT(hicpp-exception-baseclass)
}

dist::Message Client::next() {
  wait_until([this] { return has_next(); });
  if (inbox_.empty()) throw Shutdown{};  // NOLINT(hicpp-exception-baseclass): it is no fault
  dist::Message message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

dist::Message Client::open_links() {
  while (true) {
    dist::Message message = next();
    LinkAnswer answer;
    if (kLinkOffer.matches(message)) {
      answer.offer = kLinkOffer.read(message);
      is_worker_ = answer.offer.worker == dist::mpi::rank();
      answer.refusal = links_.open(backend_->device(), answer.offer);
    } else if (kLinkCheck.matches(message)) {
      answer.offer = kLinkCheck.read(message);
      answer.refusal = check_link(answer.offer);
    } else if (kLinkClose.matches(message)) {
      answer.offer = kLinkClose.read(message);
      links_.close(answer.offer.master);
    } else {
      return message;
    }
    send(kLinkAnswer, answer);
  }
}

std::string Client::check_link(const dist::Offer& offer) {
  dist::LinkCheck check(backend_->device(), links_, offer);
  std::optional<std::string> verdict;
  wait_unless_shut_down([&] { return (verdict = check.poll()).has_value(); });
  return *verdict;
}

void Client::report(const std::exception& fault) {
  try {
    if (!dist::mpi::abandoned()) links_.poll();
  } catch (const Error&) {
    dist::mpi::abandon();  // the device itself has failed
  }
  if (dist::mpi::abandoned()) {
    throw Error(fmt::format("rank {}: {}", dist::mpi::rank(), explain(fault)));
  }
  const bool bad_input = dynamic_cast<const InputError*>(&fault) != nullptr;
  send(kFailure, {bad_input, explain(fault)});
}

void Client::leave() {
  if (dist::mpi::abandoned()) return;
  wait_until([this] { return shutdown_requested_ && (!is_worker_ || links_.all_sent()); });
  if (is_worker_) {
    links_.close();  // a master may free what we map, once we have said goodbye
  } else {
    // The workers have left, but their last gradients may still be in the network.
    constexpr double kDrainSeconds = 5;
    dist::WatchClock clock;
    wait_until([&] { return links_.all_settled() || clock.seconds() > kDrainSeconds; });
  }
  if (dist::mpi::abandoned()) return;
  send(kGoodbye);
  wait_until([this] { return channel_.flush(); });
  // Rank 0 may yet wait for the other workers, and then for the other masters.
  dist::mpi::extend_finish(2 * deadlines_.worker + deadlines_.master);
}

}  // namespace fastnet::cluster
