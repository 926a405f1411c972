#include "fastnet/train/uplink.h"

#include <fmt/core.h>

#include "fastnet/train/crew.h"
#include "fastnet/train/protocol.h"

namespace fastnet {

using dist::Kind;

// At first the master may itself be waiting out the start-up deadline, for another worker.
Uplink::Uplink(const Deadlines& deadlines)
    : deadlines_(deadlines), patience_seconds_(2 * deadlines.startup) {}

int Uplink::greet(const dist::RankInfo& own) {
  send(Kind::hello, encode(own));
  threads_ = decode<int>(next().body);
  backoff_ = dist::Backoff(has_spare_core(own));
  return threads_;
}

bool Uplink::poll() {
  if (link_) {
    link_->out.flush();
    link_->in.missing();
  }
  std::optional<dist::Message> message = channel_.receive();
  if (!message) return false;
  const Kind kind = message->kind;
  if (kind == Kind::work || kind == Kind::heartbeat) patience_seconds_ = deadlines_.master;
  if (kind == Kind::dismissal) {
    dismissed_ = true;
  } else if (kind != Kind::heartbeat) {
    inbox_.push_back(std::move(*message));
  }
  return true;
}

void Uplink::wait_until(const std::function<bool()>& condition) {
  dist::WatchClock silence;
  const auto moved = [this] { return link_ ? link_->moved_bytes() : 0; };
  backoff_.reset();
  while (true) {
    const size_t moved_before = moved();
    const bool progressed = poll() || moved() != moved_before;
    if (condition()) return;
    if (progressed) {
      silence = {};
      backoff_.reset();
    } else if (silence.seconds() > patience_seconds_) {
      throw dist::PeerLost(
          fmt::format("rank {}: the master (rank 0) has been silent for {} s; see --master-timeout",
                      dist::mpi::rank(), patience_seconds_));
    }
    backoff_.pause(link_ && link_->under_way());
  }
}

dist::Message Uplink::next() {
  wait_until([this] { return dismissed_ || !inbox_.empty(); });
  if (inbox_.empty()) throw Dismissed{};  // NOLINT(hicpp-exception-baseclass): it is no fault
  dist::Message message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

dist::Link* Uplink::connect() {
  for (dist::Message message = next(); message.kind == Kind::offer; message = next()) {
    const auto offer = decode<dist::Offer>(message.body);
    std::string refusal;
    link_.reset();
    try {
      if (offer.bytes > 0) link_ = dist::make_worker_link(backend_->device(), 0, offer);
    } catch (const Error& error) {
      refusal = error.what();
    }
    send(Kind::answer, refusal);
  }
  return link_.get();
}

void Uplink::report(const std::exception& fault) {
  const bool bad_input = dynamic_cast<const InputError*>(&fault) != nullptr;
  try {
    if (link_) link_->out.flush();
  } catch (const Error&) {
    dist::mpi::abandon();  // the device itself has failed, so there is no orderly way out
    throw Error(fmt::format("rank {}: {}", dist::mpi::rank(), fault.what()));
  }
  send(Kind::failure, encode(Failure{bad_input, fault.what()}));
}

void Uplink::leave() {
  wait_until([this] { return dismissed_ && (!link_ || link_->out.flush()); });
  link_.reset();
  send(Kind::goodbye);
  while (!channel_.flush()) backoff_.pause();  // a message this short never waits for its reader
  dist::mpi::extend_finish(deadlines_.worker);
}

}  // namespace fastnet
