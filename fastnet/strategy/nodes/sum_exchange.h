#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "fastnet/optim/optimizer.h"
#include "fastnet/strategy/ps/connections.h"
#include "fastnet/strategy/ps/gradient_sum.h"

namespace fastnet::training {

// A node master's links to the others: a reduce-scatter of the nodes' sums, and an all-gather of
// the weights. So a link carries what an all-reduce would.
//
// Every master makes the same calls in the same order, which keeps the pieces on a link in step. A
// buffer is free again by the time it is next written, since no update is ordered until every
// master has reduced, and a master has then had all that was sent before its sums.
class SumExchange {
 public:
  SumExchange(const JobSpec& spec, const Exchange& exchange, Device& device, Precision precision,
              dist::Links& links, optim::Optimizer& optimizer);

  void scatter(GradientSum& sum);
  // Once all sums are here, adds them to the optimizer's round and gives its squared norm.
  std::optional<float> reduce();
  void gather_weights();
  void poll();

  bool busy() const { return reducing_ || gathering_; }
  int64_t version() const { return version_; }  // of weights(), from 0; -1 before there are any
  const std::byte* weights() const { return weights_[0]; }  // the whole working copy

 private:
  struct Shard {
    std::vector<Move> moves;  // between a whole buffer and the shard's
    size_t bytes = 0;
    dist::Link* link = nullptr;  // null for this master's own
    std::byte* sum = nullptr;    // that node's sum, for this master's shard
  };

  Queue& queue_;
  optim::Optimizer& optimizer_;
  std::vector<Shard> shards_;
  const Shard* own_ = nullptr;
  std::byte* sealed_;                  // this node's whole sum, in the compute type
  std::byte* own_weights_;             // this shard's working copy
  std::array<std::byte*, 2> weights_;  // the latest, and the next
  std::unique_ptr<Event> written_;
  int64_t version_ = -1;
  bool reducing_ = false;
  bool gathering_ = false;
};

}  // namespace fastnet::training
