#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "fastnet/dist/channel.h"
#include "fastnet/dist/transport.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/train/job.h"

namespace fastnet {

// A worker's connection to the master. Any wait throws PeerLost if the master is dead, or has
// been silent for too long.
class Uplink {
 public:
  // Thrown by next() when the master ends the job.
  struct Dismissed {};

  explicit Uplink(const Deadlines& deadlines);

  // Returns how many threads this rank may use.
  int greet(const dist::RankInfo& own);
  void set_backend(Backend& backend) { backend_ = &backend; }

  Backend& backend() const { return *backend_; }
  int threads() const { return threads_; }

  void send(dist::Kind kind, std::string body = {}) { channel_.send(kind, std::move(body)); }
  dist::Message next();
  // Keeps messages and the link moving meanwhile.
  void wait_until(const std::function<bool()>& condition);
  void spin() { backoff_ = dist::Backoff(true); }  // wait for the least latency from now on

  // Answers the master's offers until it settles on one. The link, if it gets one, lasts until
  // the next offer.
  dist::Link* connect();

  void report(const std::exception& fault);
  // Waits to be dismissed, if that has not happened yet, and says goodbye.
  void leave();

 private:
  bool poll();  // whether a message came

  Deadlines deadlines_;
  double patience_seconds_;
  Backend* backend_ = nullptr;
  int threads_ = 1;
  dist::Backoff backoff_;
  dist::Channel channel_{0};
  std::deque<dist::Message> inbox_;
  bool dismissed_ = false;
  std::unique_ptr<dist::Link> link_;
};

}  // namespace fastnet
