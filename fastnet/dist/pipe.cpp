#include "fastnet/dist/pipe.h"

#include <algorithm>

namespace fastnet::dist {

PipeEnd::PipeEnd(Device& device, Route route)
    : device_(device), route_(std::move(route)), queue_(device.make_queue()) {}

PipeEnd::~PipeEnd() {
  try {
    queue_->synchronize();  // a copy may still use the buffers
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failed device copies no more
  }
}

std::vector<PipeEnd::Chunk> PipeEnd::cut(ByteRange range) const {
  const size_t limit = route_.notice_only ? range.bytes : route_.chunk_bytes;
  std::vector<Chunk> chunks;
  // An empty message goes ahead, so that the receiver knows to stay awake for the rest.
  if (!route_.notice_only) chunks.push_back({.range = {range.offset, 0}});
  do {
    const size_t bytes = std::min(range.bytes, limit);
    chunks.push_back({.range = {range.offset, bytes}, .ends_range = bytes == range.bytes});
    range = {range.offset + bytes, range.bytes - bytes};
  } while (range.bytes > 0);
  chunks.front().starts_range = true;
  return chunks;
}

std::byte* PipeEnd::wire_data(const Chunk& chunk) const {
  if (wire_bytes(chunk) == 0) return nullptr;
  return (staged() ? route_.staging : route_.local).data() + chunk.range.offset;
}

size_t PipeEnd::wire_bytes(const Chunk& chunk) const {
  return route_.notice_only ? 0 : chunk.range.bytes;
}

void PipeEnd::mark(Chunk& chunk) {
  if (spare_events_.empty()) spare_events_.push_back(device_.make_event());
  chunk.copied = std::move(spare_events_.back());
  spare_events_.pop_back();
  queue_->record(*chunk.copied);
}

void PipeEnd::retire_oldest() {
  Chunk& oldest = chunks_.front();
  moved_bytes_ += oldest.range.bytes;
  if (oldest.copied) spare_events_.push_back(std::move(oldest.copied));
  chunks_.pop_front();
  --past_first_stage_;
}

void Sender::send(ByteRange range, Event& written) {
  queue_->wait(written);
  for (Chunk& chunk : cut(range)) {
    const auto [offset, bytes] = chunk.range;
    if (staged() && bytes > 0) queue_->copy(route_.staging.data() + offset, data() + offset, bytes);
    mark(chunk);
    chunks_.push_back(std::move(chunk));
  }
}

bool Sender::flush() {
  // Given all chunks at once, MPI would interleave them, and none would arrive before the end.
  constexpr size_t kMostInTransit = 4;
  while (past_first_stage_ > 0 && chunks_.front().request.done()) retire_oldest();
  // MPI knows nothing of our queues, so it gets a chunk only once the device has finished it.
  while (past_first_stage_ < std::min(chunks_.size(), kMostInTransit) &&
         chunks_[past_first_stage_].copied->ready()) {
    Chunk& chunk = chunks_[past_first_stage_++];
    chunk.request =
        mpi::Request::send(wire_data(chunk), wire_bytes(chunk), route_.peer, mpi::Tag::data);
  }
  return chunks_.empty();
}

void Receiver::expect(ByteRange range) {
  for (Chunk& chunk : cut(range)) {
    chunk.request =
        mpi::Request::receive(wire_data(chunk), wire_bytes(chunk), route_.peer, mpi::Tag::data);
    chunks_.push_back(std::move(chunk));
  }
  ++missing_;
}

int Receiver::missing() {
  while (past_first_stage_ < chunks_.size() && chunks_[past_first_stage_].request.done()) {
    Chunk& chunk = chunks_[past_first_stage_++];
    const auto [offset, bytes] = chunk.range;
    if (!staged() || bytes == 0) continue;
    queue_->copy(data() + offset, route_.staging.data() + offset, bytes);
    mark(chunk);
  }
  while (past_first_stage_ > 0 && (!chunks_.front().copied || chunks_.front().copied->ready())) {
    if (chunks_.front().ends_range) --missing_;
    retire_oldest();
  }
  return missing_;
}

}  // namespace fastnet::dist
