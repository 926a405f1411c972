#pragma once

#include <deque>
#include <functional>
#include <string>

#include "fastnet/dist/channel.h"
#include "fastnet/dist/link.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/train/job.h"

namespace fastnet {

// Another rank's connection to rank 0. Any wait throws PeerLost if rank 0 is dead, or has been
// silent for too long.
class Uplink {
 public:
  // Thrown by next() when rank 0 ends the job.
  struct Dismissed {};

  explicit Uplink(const Deadlines& deadlines);

  // Returns how many threads this rank may use.
  int greet(const dist::RankInfo& own);
  void set_backend(Backend& backend) { backend_ = &backend; }

  Backend& backend() const { return *backend_; }
  dist::Links& links() { return links_; }
  int threads() const { return threads_; }

  void send(dist::Kind kind, std::string body = {}) { channel_.send(kind, std::move(body)); }
  bool dismissed() const { return dismissed_; }
  bool has_next() const { return dismissed_ || !inbox_.empty(); }
  dist::Message next();
  // Keeps messages and links moving meanwhile.
  void wait_until(const std::function<bool()>& condition, bool transferring = false);
  void spin() { backoff_ = dist::Backoff(true); }  // wait with the least latency from now on

  // Makes the links that rank 0 offers, until it is content. Returns what it then says.
  std::string connect();

  void report(const std::exception& fault);
  // Waits to be dismissed, if that has not happened yet, and says goodbye.
  void leave();

 private:
  bool poll();  // whether anything happened

  Deadlines deadlines_;
  double patience_seconds_;
  Backend* backend_ = nullptr;
  int threads_ = 1;
  dist::Backoff backoff_;
  dist::Channel channel_{0};
  std::deque<dist::Message> inbox_;
  bool dismissed_ = false;
  bool is_worker_ = false;  // at its links
  dist::Links links_;
};

}  // namespace fastnet
