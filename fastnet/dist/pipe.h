#pragma once

// Moves ranges of a device buffer to the same place in another rank's, without ever blocking.
// Every transport is the same two stages, a copy and a message, with either one left out:
//
//                  copy                        message
//   device         none                        the device buffer itself
//   host           to or from pinned memory    the pinned memory, chunk by chunk
//   ipc            to or from shared memory    an empty notice
//   ipc, one GPU   none: the buffer is shared  an empty notice

#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "fastnet/core/device.h"
#include "fastnet/dist/mpi.h"

namespace fastnet::dist {

struct ByteRange {
  size_t offset = 0;
  size_t bytes = 0;
};

struct Route {
  int peer = 0;
  Buffer local;              // what this rank's kernels use
  Buffer staging;            // empty if there is no copy
  bool notice_only = false;  // the peer can see the bytes already
  size_t chunk_bytes = mpi::Request::kMaxBytes;
};

// What the two ends have in common.
class PipeEnd {
 public:
  PipeEnd(Device& device, Route route);
  ~PipeEnd();
  PipeEnd(const PipeEnd&) = delete;
  PipeEnd& operator=(const PipeEnd&) = delete;

  std::byte* data() const { return route_.local.data(); }
  size_t moved_bytes() const { return moved_bytes_; }  // so far, in all

 protected:
  struct Chunk {
    ByteRange range;
    bool starts_range = false;
    bool ends_range = false;
    std::unique_ptr<Event> copied;
    mpi::Request request;
  };

  std::vector<Chunk> cut(ByteRange range) const;
  bool staged() const { return route_.staging.data() != nullptr; }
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

  // The range goes once `written` is ready, and must then stay untouched until it has arrived.
  void send(ByteRange range, Event& written);
  // Moves things along, and says whether all has left.
  bool flush();
  bool under_way() const { return past_first_stage_ > 0; }
};

class Receiver : public PipeEnd {
 public:
  using PipeEnd::PipeEnd;

  // Ranges must be expected in the order that they are sent. The protocol must keep the peer from
  // sending one while this rank still reads it.
  void expect(ByteRange range);
  // Moves things along, and counts the expected ranges that are not yet in device memory.
  int missing();
  bool under_way() const { return !chunks_.empty() && !chunks_.front().starts_range; }

 private:
  int missing_ = 0;
};

}  // namespace fastnet::dist
