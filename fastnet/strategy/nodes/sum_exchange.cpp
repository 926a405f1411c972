#include "fastnet/strategy/nodes/sum_exchange.h"

#include <algorithm>
#include <utility>

namespace fastnet::training {

// Each direction of a link is laid out as the sender's shard of the weights, and then the
// receiver's shard of the sender's sum.
SumExchange::SumExchange(const JobSpec& spec, const Exchange& exchange, Device& device,
                         Precision precision, dist::Links& links, optim::Optimizer& optimizer)
    : queue_(device.main_queue()),
      optimizer_(optimizer),
      shards_(spec.masters()),
      written_(device.make_event()) {
  const DType type = storage_type(precision);
  const size_t whole_bytes = spec.network.params().bytes(type);
  const size_t own_bytes = optimizer.params().bytes(type);
  const auto allocate = [&](size_t bytes) { return links.keep(device.allocate(bytes)); };
  sealed_ = allocate(whole_bytes);
  own_weights_ = allocate(own_bytes);
  weights_ = {allocate(whole_bytes), allocate(whole_bytes)};
  for (int k = 0; k < spec.masters(); ++k) {
    const TransferPlan transfers = exchange.transfer_plan(k, false);
    Shard& shard = shards_[k];
    shard = {transfers.buckets[0].weights, transfers.weights_bytes,
             links.find(spec.master_rank(k))};
    if (shard.link == nullptr) own_ = &shard;
    const bool has_slot = shard.link != nullptr && shard.link->in().slot() != nullptr;
    shard.sum = has_slot ? shard.link->in().slot() : allocate(own_bytes);
  }
}

void SumExchange::scatter(GradientSum& sum) {
  sum.take(sealed_);
  for (const Move& move : own_->moves) {
    queue_.copy(own_->sum + move.slot_offset, sealed_ + move.worker_offset, move.bytes);
  }
  queue_.record(*written_);
  for (const Shard& shard : shards_) {
    if (shard.link == nullptr) continue;
    for (const Move& move : shard.moves) {
      shard.link->send({sealed_ + move.worker_offset, own_->bytes + move.slot_offset, move.bytes},
                       *written_);
    }
    for (const Move& move : own_->moves) {
      shard.link->expect(
          {shard.sum + move.slot_offset, shard.bytes + move.slot_offset, move.bytes});
    }
  }
  reducing_ = true;
}

std::optional<float> SumExchange::reduce() {
  const auto lacking = [](const Shard& shard) {
    return shard.link != nullptr && shard.link->in().missing() > 0;
  };
  if (!reducing_ || gathering_ || std::ranges::any_of(shards_, lacking)) return std::nullopt;
  reducing_ = false;
  for (const Shard& shard : shards_) optimizer_.add_to_round(shard.sum, 1, queue_);
  return optimizer_.sum_squared_norm(queue_);
}

void SumExchange::gather_weights() {
  optimizer_.publish_forecast(own_weights_, queue_);
  queue_.record(*written_);
  for (const Move& move : own_->moves) {
    queue_.copy(weights_[1] + move.worker_offset, own_weights_ + move.slot_offset, move.bytes);
  }
  for (const Shard& shard : shards_) {
    if (shard.link == nullptr) continue;
    for (const Move& move : own_->moves) {
      shard.link->send({own_weights_ + move.slot_offset, move.slot_offset, move.bytes}, *written_);
    }
    for (const Move& move : shard.moves) {
      shard.link->expect({weights_[1] + move.worker_offset, move.slot_offset, move.bytes});
    }
  }
  gathering_ = true;
}

void SumExchange::poll() {
  const int64_t later = reducing_ ? std::ssize(own_->moves) : 0;  // expected behind the weights
  const auto lacking = [later](const Shard& shard) {
    return shard.link != nullptr && shard.link->in().missing() > later;
  };
  if (!gathering_ || std::ranges::any_of(shards_, lacking)) return;
  gathering_ = false;
  std::swap(weights_[0], weights_[1]);
  ++version_;
}

}  // namespace fastnet::training
