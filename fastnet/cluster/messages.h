#pragma once

// The control messages between rank 0 and the others, which all run the same program. Weights and
// gradients go by a Link. A strategy declares the messages that only it uses.

#include <cstdint>
#include <string>
#include <vector>

#include "fastnet/cluster/codec.h"
#include "fastnet/core/batch.h"
#include "fastnet/dist/channel.h"
#include "fastnet/dist/link.h"
#include "fastnet/dist/server.h"
#include "fastnet/dist/transport.h"

namespace fastnet::cluster {

// Ties a kind of message to the type of its body.
template <class Body>
struct MessageType {
  dist::Kind kind;
  const char* name;

  bool matches(const dist::Message& message) const { return message.kind == kind; }

  // Throws an Error unless the message is of this kind, and exactly one body long.
  Body read(const dist::Message& message) const {
    const std::string what = std::string("the message \"") + name + "\"";
    if (!matches(message)) {
      throw Error("expected " + what + ", but got one of kind " +
                  std::to_string(static_cast<int>(message.kind)) +
                  "; start the same build of fastnet on every rank");
    }
    if constexpr (std::is_same_v<Body, std::string>) return message.body;
    ByteReader in(message.body, what);
    Body body{};
    read_field(in, body);
    if (!in.rest().empty()) {
      throw Error(what + " is too long; start the same build of fastnet on every rank");
    }
    return body;
  }
};

struct Empty {};

// What a rank uses, in bytes.
struct MemoryUse {
  int64_t host = 0;
  int64_t device = 0;  // at its peak
};

// All about one batch but its gradient, which is not applied until this has come too.
struct StepStats {
  int64_t batch = 0;
  int64_t samples = 0;
  StepReport report;
  std::vector<uint32_t> skipped;  // the ids of damaged images
  double data_wait_seconds = 0;
  MemoryUse memory;
};

struct LinkAnswer {
  dist::Offer offer;    // completed
  std::string refusal;  // empty if the link works
};

struct Failure {
  bool bad_input = false;
  std::string text;
};

auto fields(Codec /*codec*/, Is<dist::RankInfo> auto& m) {
  return std::tie(m.host, m.pid, m.gpu_uuid, m.device, m.cuda_aware, m.affinity, m.cores, m.pinned);
}
auto fields(Codec /*codec*/, Is<dist::Assignment> auto& m) {
  return std::tie(m.batch, m.upcoming, m.step, m.batches);
}
auto fields(Codec /*codec*/, Is<StepStats> auto& m) {
  return std::tie(m.batch, m.samples, m.report, m.skipped, m.data_wait_seconds, m.memory);
}
auto fields(Codec /*codec*/, Is<LinkAnswer> auto& m) { return std::tie(m.offer, m.refusal); }
auto fields(Codec /*codec*/, Is<Failure> auto& m) { return std::tie(m.bad_input, m.text); }

// From rank 0.
inline constexpr MessageType<int> kThreadCount{dist::Kind::welcome, "thread count"};
inline constexpr MessageType<std::string> kJobSpec{dist::Kind::job_spec, "job spec"};
inline constexpr MessageType<dist::Offer> kLinkOffer{dist::Kind::offer, "link offer"};
inline constexpr MessageType<dist::Offer> kLinkCheck{dist::Kind::link_check, "link check"};
inline constexpr MessageType<dist::Offer> kLinkClose{dist::Kind::link_close, "link close"};
inline constexpr MessageType<int> kBucketCount{dist::Kind::agreed, "bucket count"};
inline constexpr MessageType<dist::Assignment> kAssignment{dist::Kind::assignment, "assignment"};
inline constexpr MessageType<Empty> kHeartbeat{dist::Kind::heartbeat, "heartbeat"};
inline constexpr MessageType<Empty> kShutdown{dist::Kind::shutdown, "shutdown"};

// Both ways: the answer repeats the call's number.
inline constexpr MessageType<int> kRollCall{dist::Kind::roll_call, "roll call"};

// To rank 0.
inline constexpr MessageType<dist::RankInfo> kHello{dist::Kind::hello, "hello"};
inline constexpr MessageType<LinkAnswer> kLinkAnswer{dist::Kind::answer, "link answer"};
inline constexpr MessageType<Empty> kReady{dist::Kind::ready, "ready"};
inline constexpr MessageType<StepStats> kStepStats{dist::Kind::step_stats, "step statistics"};
inline constexpr MessageType<Failure> kFailure{dist::Kind::failure, "failure"};
inline constexpr MessageType<Empty> kGoodbye{dist::Kind::goodbye, "goodbye"};

}  // namespace fastnet::cluster
