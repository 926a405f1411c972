#include "fastnet/train/uplink.h"

#include <fmt/core.h>

#include "fastnet/train/crew.h"
#include "fastnet/train/protocol.h"

namespace fastnet {

using dist::Kind;

// At first rank 0 may itself be waiting out the start-up deadline, for another rank.
Uplink::Uplink(const Deadlines& deadlines)
    : deadlines_(deadlines), patience_seconds_(2 * deadlines.startup) {}

int Uplink::greet(const dist::RankInfo& own) {
  send(Kind::hello, encode(own));
  threads_ = decode<int>(next().body);
  backoff_ = dist::Backoff(has_spare_core(own));
  return threads_;
}

bool Uplink::poll() {
  const bool moved = links_.poll();
  std::optional<dist::Message> message = channel_.receive();
  if (!message) return moved;
  const Kind kind = message->kind;
  if (kind == Kind::work || kind == Kind::heartbeat) patience_seconds_ = deadlines_.master;
  if (kind == Kind::dismissal) {
    dismissed_ = true;
  } else if (kind != Kind::heartbeat) {
    inbox_.push_back(std::move(*message));
  }
  return true;
}

void Uplink::wait_until(const std::function<bool()>& condition, bool transferring) {
  dist::WatchClock silence;
  backoff_.reset();
  while (true) {
    const bool progressed = poll();
    if (condition()) return;
    if (progressed) {
      silence = {};
      backoff_.reset();
    } else if (silence.seconds() > patience_seconds_) {
      throw dist::PeerLost(
          fmt::format("rank {}: the master (rank 0) has been silent for {} s; see --master-timeout",
                      dist::mpi::rank(), patience_seconds_));
    }
    backoff_.pause(transferring || links_.under_way() || !channel_.flush());
  }
}

dist::Message Uplink::next() {
  wait_until([this] { return has_next(); });
  if (inbox_.empty()) throw Dismissed{};  // NOLINT(hicpp-exception-baseclass): it is no fault
  dist::Message message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

std::string Uplink::connect() {
  while (true) {
    const dist::Message message = next();
    if (message.kind != Kind::offer) return message.body;
    auto offer = decode<dist::Offer>(message.body);
    is_worker_ = offer.worker == dist::mpi::rank();
    const std::string refusal = links_.open(backend_->device(), offer);
    send(Kind::answer, encode(offer) + refusal);
  }
}

void Uplink::report(const std::exception& fault) {
  try {
    if (!dist::mpi::abandoned()) links_.poll();
  } catch (const Error&) {
    dist::mpi::abandon();  // the device itself has failed
  }
  if (dist::mpi::abandoned()) {
    throw Error(fmt::format("rank {}: {}", dist::mpi::rank(), fault.what()));
  }
  const bool bad_input = dynamic_cast<const InputError*>(&fault) != nullptr;
  send(Kind::failure, encode(Failure{bad_input, fault.what()}));
}

void Uplink::leave() {
  if (dist::mpi::abandoned()) return;
  wait_until([this] { return dismissed_ && (!is_worker_ || links_.all_sent()); });
  if (is_worker_) {
    links_.close();  // a master may free what we map, once we have said goodbye
  } else {
    // The workers have left, but their last gradients may still be in the network.
    constexpr double kDrainSeconds = 5;
    dist::WatchClock clock;
    wait_until([&] { return links_.all_settled() || clock.seconds() > kDrainSeconds; });
  }
  if (dist::mpi::abandoned()) return;
  send(Kind::goodbye);
  wait_until([this] { return channel_.flush(); });
  // Rank 0 may yet wait for the other workers, and then for the other masters.
  dist::mpi::extend_finish(2 * deadlines_.worker + deadlines_.master);
}

}  // namespace fastnet
