#pragma once

#include <deque>
#include <functional>
#include <string>

#include "fastnet/cluster/job_options.h"
#include "fastnet/cluster/messages.h"
#include "fastnet/dist/channel.h"
#include "fastnet/dist/link.h"
#include "fastnet/dist/waiting.h"

namespace fastnet::cluster {

// Another rank's connection to rank 0. Any wait throws PeerLost if rank 0 is dead, or has been
// silent for too long.
class Client {
 public:
  // Thrown by next() when rank 0 ends the job.
  struct Shutdown {};

  explicit Client(const Deadlines& deadlines);

  // Returns how many threads this rank may use.
  int rendezvous(const dist::RankInfo& own);
  void set_backend(Backend& backend) { backend_ = &backend; }

  Backend& backend() const { return *backend_; }
  dist::Links& links() { return links_; }
  int threads() const { return threads_; }

  template <class Body>
  void send(MessageType<Body> type, const Body& body = {}) {
    channel_.send(type.kind, encode(body));
  }
  template <class Body>
  Body receive(MessageType<Body> type) {
    return type.read(next());
  }
  bool shutdown_requested() const { return shutdown_requested_; }
  bool has_next() const { return shutdown_requested_ || !inbox_.empty(); }
  dist::Message next();
  // Keeps messages and links moving meanwhile, and does not sleep while `transferring`.
  void wait_until(const std::function<bool()>& condition,
                  const std::function<bool()>& transferring = {});
  // The same, but throws Shutdown if the job ends first.
  void wait_unless_shut_down(const std::function<bool()>& condition);
  void spin() { backoff_ = dist::Backoff(true); }  // wait with the least latency from now on

  // Makes the links that rank 0 offers, until it is content. Returns its next message.
  dist::Message open_links();

  void report(const std::exception& fault);
  // Waits for the shutdown, if that has not come yet, and says goodbye.
  void leave();

 private:
  bool poll();  // whether anything happened
  std::string check_link(const dist::Offer& offer);

  Deadlines deadlines_;
  double patience_seconds_;
  Backend* backend_ = nullptr;
  int threads_ = 1;
  dist::Backoff backoff_;
  dist::Channel channel_{0};
  std::deque<dist::Message> inbox_;
  bool shutdown_requested_ = false;
  bool is_worker_ = false;  // at its links
  dist::Links links_;
};

}  // namespace fastnet::cluster
