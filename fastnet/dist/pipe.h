#pragma once

// Moves pieces of device memory between a worker and its slot on a master, without ever blocking.
// Every transport is the same two stages, a copy and a message, with either one left out:
//
//                  copy                      message
//   device         none                      the device memory itself
//   host           to or from pinned memory  the pinned memory, chunk by chunk
//   ipc            to or from the slot       an empty notice
//   ipc, in place  none: it is the slot      an empty notice

#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "fastnet/core/device.h"
#include "fastnet/dist/mpi.h"

namespace fastnet::dist {

struct Piece {
  std::byte* data = nullptr;  // in this rank's device memory
  size_t slot_offset = 0;     // its place in the slot
  size_t bytes = 0;
};

struct Route {
  int peer = 0;
  Buffer slot;               // the master owns it, and under ipc the worker maps it
  Buffer pinned;             // as large as the slot, if messages are staged
  bool notice_only = false;  // both ends can see the slot
  size_t chunk_bytes = mpi::Request::kMaxBytes;
};

// What the two ends have in common.
class PipeEnd {
 public:
  PipeEnd(Device& device, Route route);
  ~PipeEnd();
  PipeEnd(const PipeEnd&) = delete;
  PipeEnd& operator=(const PipeEnd&) = delete;

  std::byte* slot() const { return route_.slot.data(); }
  size_t moved_bytes() const { return moved_bytes_; }  // so far, in all

 protected:
  struct Chunk {
    Piece piece;
    bool is_first = false;  // of the piece that it was cut from
    bool is_last = false;
    std::unique_ptr<Event> copied;
    mpi::Request request;
  };

  std::vector<Chunk> cut(Piece piece) const;
  std::byte* staging(const Chunk& chunk) const;  // null if there is no copy
  std::byte* wire_data(const Chunk& chunk) const;
  size_t wire_bytes(const Chunk& chunk) const;
  void mark(Chunk& chunk);  // records the queue's present point in `copied`
  void retire_oldest();

  Device& device_;
  Route route_;
  std::unique_ptr<Queue> queue_;
  std::deque<Chunk> chunks_;
  size_t past_first_stage_ = 0;  // how many of the oldest chunks

 private:
  std::vector<std::unique_ptr<Event>> spare_events_;
  size_t moved_bytes_ = 0;
};

class Sender : public PipeEnd {
 public:
  using PipeEnd::PipeEnd;

  // The piece goes once `written` is ready, and must then stay untouched until it has arrived.
  void send(Piece piece, Event& written);
  void poll();  // throws PeerLost
  bool idle() const { return chunks_.empty(); }
  bool under_way() const { return past_first_stage_ > 0; }
};

class Receiver : public PipeEnd {
 public:
  using PipeEnd::PipeEnd;

  // Pieces must be expected in the order that they are sent. The protocol must keep the peer from
  // sending one while this rank still reads it.
  void expect(Piece piece);
  void poll();                              // throws PeerLost
  int missing() const { return missing_; }  // expected pieces that are not yet in device memory
  bool under_way() const { return !chunks_.empty() && !chunks_.front().is_first; }

 private:
  int missing_ = 0;
};

}  // namespace fastnet::dist
