#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/dist/mpi.h"

namespace fastnet::dist {

// The kinds of control message, in the order of a job. cluster/messages.h gives each its body.
enum class Kind : uint64_t {
  hello,
  welcome,
  job_spec,
  tensors,
  optimizer_history,
  offer,
  answer,
  link_check,
  link_close,
  agreed,
  nccl_obstacle,
  all_reduce_choice,
  ready,
  assignment,
  shard_command,
  shard_norm,
  node_command,
  node_report,
  step_stats,
  ack,
  echo,
  heartbeat,
  roll_call,
  failure,
  shutdown,
  goodbye,
};

struct Message {
  Kind kind = Kind::heartbeat;
  std::string body;
};

// Control messages to and from one rank, in order. No call blocks, and each may throw PeerLost.
class Channel {
 public:
  explicit Channel(int peer, mpi::Tag tag = mpi::Tag::control) : peer_(peer), tag_(tag) {}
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
    std::vector<mpi::Request> body_requests;  // one for each chunk
  };
  enum class Awaiting { nothing, header, body };

  int peer_;
  mpi::Tag tag_;
  std::deque<Envelope> outgoing_;
  Envelope incoming_;
  Awaiting awaiting_ = Awaiting::nothing;
};

}  // namespace fastnet::dist
