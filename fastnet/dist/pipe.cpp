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

std::vector<PipeEnd::Chunk> PipeEnd::cut(Piece piece) const {
  const size_t limit = route_.notice_only ? piece.bytes : route_.chunk_bytes;
  std::vector<Chunk> chunks;
  // An empty message goes ahead, so that the receiver knows to stay awake for the rest.
  if (!route_.notice_only) chunks.emplace_back();
  do {
    const size_t bytes = std::min(piece.bytes, limit);
    chunks.push_back({.piece = {piece.data, piece.slot_offset, bytes}});
    piece = {piece.data + bytes, piece.slot_offset + bytes, piece.bytes - bytes};
  } while (piece.bytes > 0);
  chunks.front().is_first = true;
  chunks.back().is_last = true;
  return chunks;
}

std::byte* PipeEnd::staging(const Chunk& chunk) const {
  const Buffer& buffer = route_.notice_only ? route_.slot : route_.pinned;
  if (buffer.data() == nullptr || chunk.piece.bytes == 0) return nullptr;
  std::byte* place = buffer.data() + chunk.piece.slot_offset;
  return place == chunk.piece.data ? nullptr : place;
}

std::byte* PipeEnd::wire_data(const Chunk& chunk) const {
  if (wire_bytes(chunk) == 0) return nullptr;
  return staging(chunk) != nullptr ? staging(chunk) : chunk.piece.data;
}

size_t PipeEnd::wire_bytes(const Chunk& chunk) const {
  return route_.notice_only ? 0 : chunk.piece.bytes;
}

void PipeEnd::mark(Chunk& chunk) {
  if (spare_events_.empty()) spare_events_.push_back(device_.make_event());
  chunk.copied = std::move(spare_events_.back());
  spare_events_.pop_back();
  queue_->record(*chunk.copied);
}

void PipeEnd::retire_oldest() {
  Chunk& oldest = chunks_.front();
  moved_bytes_ += oldest.piece.bytes;
  if (oldest.copied) spare_events_.push_back(std::move(oldest.copied));
  chunks_.pop_front();
  --past_first_stage_;
}

void Sender::send(Piece piece, Event& written) {
  queue_->wait(written);
  for (Chunk& chunk : cut(piece)) {
    if (std::byte* to = staging(chunk)) queue_->copy(to, chunk.piece.data, chunk.piece.bytes);
    mark(chunk);
    chunks_.push_back(std::move(chunk));
  }
}

void Sender::poll() {
  // Given all chunks at once, MPI would interleave them, and none would arrive before the end.
  constexpr size_t kMostInTransit = 4;
  while (true) {
    while (past_first_stage_ > 0 && chunks_.front().request.done()) retire_oldest();
    if (past_first_stage_ == std::min(chunks_.size(), kMostInTransit)) return;
    // MPI knows nothing of our queues, so it gets a chunk only once the device has finished it.
    Chunk& chunk = chunks_[past_first_stage_];
    if (!chunk.copied->ready()) return;
    chunk.request =
        mpi::Request::send(wire_data(chunk), wire_bytes(chunk), route_.peer, mpi::Tag::data);
    ++past_first_stage_;
  }
}

void Receiver::expect(Piece piece) {
  ++missing_;
  for (Chunk& chunk : cut(piece)) {
    chunk.request =
        mpi::Request::receive(wire_data(chunk), wire_bytes(chunk), route_.peer, mpi::Tag::data);
    chunks_.push_back(std::move(chunk));
  }
}

void Receiver::poll() {
  while (past_first_stage_ < chunks_.size() && chunks_[past_first_stage_].request.done()) {
    Chunk& chunk = chunks_[past_first_stage_++];
    if (const std::byte* from = staging(chunk)) {
      queue_->copy(chunk.piece.data, from, chunk.piece.bytes);
      mark(chunk);
    }
  }
  while (past_first_stage_ > 0 && (!chunks_.front().copied || chunks_.front().copied->ready())) {
    if (chunks_.front().is_last) --missing_;
    retire_oldest();
  }
}

}  // namespace fastnet::dist
