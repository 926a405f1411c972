#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "fastnet/dist/mpi.h"

namespace fastnet::dist {

// What rank 0 and the others say to each other, in the order of a job. Weights and gradients go
// by a Link. A keeper is a master other than rank 0.
enum class Kind : uint64_t {
  hello,      // to rank 0: where the sender runs
  welcome,    // how many threads it may use
  plan,       // what the job is
  tensors,    // either way: a flat buffer, when starting, testing or saving
  offer,      // links to make
  answer,     // to rank 0: whether they work
  agreed,     // they all do
  ready,      // to rank 0: the sender can start
  work,       // a batch for a worker, or an order for a keeper
  trailer,    // to rank 0: all about a worker's gradient
  receipt,    // to rank 0: a keeper has its part of a gradient
  heartbeat,  // rank 0 is busy, but alive
  failure,    // to rank 0: why the sender cannot go on
  dismissal,  // the job is over
  goodbye,    // to rank 0: the sender has let go of the masters' memory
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
