#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "fastnet/dist/mpi.h"

namespace fastnet::dist {

// What ranks say to each other, in the order of a job. Weights and gradients go by a Link.
enum class Kind : uint64_t {
  hello,      // worker: where it runs
  welcome,    // master: how many threads it may use
  plan,       // master: what the job is
  offer,      // master: a transport to try
  answer,     // worker: whether that transport works
  agreed,     // master: it works for all
  ready,      // worker: it can compute
  work,       // master: a batch
  trailer,    // worker: all about its gradient
  heartbeat,  // master: busy, but alive
  failure,    // worker: why it cannot go on
  dismissal,  // master: the job is over
  goodbye,    // worker: it has let go of the master's memory
};

struct Message {
  Kind kind = Kind::heartbeat;
  std::string body;
};

// Control messages to and from one rank, in order. No call blocks, and each may throw PeerLost.
class Channel {
 public:
  explicit Channel(int peer) : peer_(peer) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  int peer() const { return peer_; }
  void send(Kind kind, std::string body = {});
  std::optional<Message> receive();
  bool flush();  // whether all that was sent has left

 private:
  struct Header {
    Kind kind;
    uint64_t body_bytes;
  };
  // A message in transit, which must not move until it has arrived.
  struct Envelope {
    Header header{};
    std::string body;
    mpi::Request header_request;
    mpi::Request body_request;
  };
  enum class Awaiting { nothing, header, body };

  int peer_;
  std::deque<Envelope> outgoing_;
  Envelope incoming_;
  Awaiting awaiting_ = Awaiting::nothing;
};

}  // namespace fastnet::dist
