#include "fastnet/strategy/ps/shard_server.h"

#include <cmath>
#include <utility>

namespace fastnet::training {
namespace {

dist::Piece in_slot(const dist::PipeEnd& end, const Move& move) {
  return {end.slot() + move.slot_offset, move.slot_offset, move.bytes};
}

}  // namespace

ShardServer::ShardServer(int workers, const Exchange& exchange, int buckets, Backend& backend,
                         CompileOptions compile, dist::Links& links, optim::Optimizer& optimizer)
    : queue_(backend.device().main_queue()), optimizer_(optimizer), slots_(workers) {
  for (int worker = 0; worker < workers; ++worker) {
    Slot& slot = slots_[worker];
    slot.link = &links[static_cast<int>(exchange.shards().size()) + worker];
    slot.transfers = exchange.transfer_plan(dist::mpi::rank(), slot.link->offer().factors, buckets);
    if (!slot.transfers.multiply) continue;
    compile.weights = compile.gradient = slot.link->in().slot();
    slot.multiply = backend.compile(*slot.transfers.multiply, compile);
  }
  written_.resize(slots_.front().transfers.buckets.size());
  for (auto& event : written_) event = backend.device().make_event();
  queue_.synchronize();
}

void ShardServer::assign(int worker, int64_t /*step*/) {
  Slot& slot = slots_[worker];
  dist::Link& link = *slot.link;
  if (std::exchange(slot.version, version_) != version_) {
    optimizer_.publish_forecast(link.out().slot(), queue_);
    optimizer_.mark_seen(worker, queue_);
    for (const auto& event : written_) queue_.record(*event);
  }
  const std::vector<TransferPlan::PerBucket>& buckets = slot.transfers.buckets;
  for (size_t b = 0; b < buckets.size(); ++b) {
    for (const Move& move : buckets[b].weights) link.send(in_slot(link.out(), move), *written_[b]);
  }
  for (size_t b = buckets.size(); b-- > 0;) {
    for (const Move& move : buckets[b].gradient) link.expect(in_slot(link.in(), move));
  }
  for (const Move& move : slot.transfers.factors) link.expect(in_slot(link.in(), move));
}

void ShardServer::multiply(Slot& slot) {
  if (std::exchange(slot.multiplying, true)) slot.multiply->collect();  // which ended long ago
  slot.multiply->load({});
  slot.multiply->run(0);
}

void ShardServer::apply(int worker, int64_t step, float squared_norm, int64_t batches) {
  Slot& slot = slots_[worker];
  if (slot.multiply) multiply(slot);
  Update update = optimizer_.begin_update(worker, step, batches);
  update.gradient = slot.link->in().slot();
  update.known_squared_norm = squared_norm;
  update.working = slot.link->out().slot();
  for (size_t b = 0; b < written_.size(); ++b) {
    optimizer_.apply(update, slot.transfers.buckets[b].in_shard, queue_);
    queue_.record(*written_[b]);
  }
  optimizer_.observe(squared_norm);
  if (!std::isfinite(squared_norm)) optimizer_.mark_seen(worker, queue_);
  slot.version = ++version_;
}

void ShardServer::accumulate(int worker, optim::Tally tally) {
  Slot& slot = slots_[worker];
  if (slot.multiply) multiply(slot);
  optimizer_.accumulate(slot.link->in().slot(), static_cast<float>(tally.samples), tally, queue_);
  for (const auto& event : written_) queue_.record(*event);  // no weights leave until it is read
}

void ShardServer::end_round(int worker, int64_t step, float squared_norm) {
  optimizer_.end_round(worker, step, squared_norm, queue_);
  ++version_;
}

}  // namespace fastnet::training
