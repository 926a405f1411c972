#pragma once

// Waiting without MPI_Wait, which has no deadline and spins a whole core.

#include <chrono>
#include <functional>

namespace fastnet::dist {

// On a clock that never goes back.
inline double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The clock of deadlines. It counts only the time in which its owner keeps looking at it, so that
// testing, saving or being suspended is never held against another rank.
class WatchClock {
 public:
  double seconds();

 private:
  double seconds_ = 0;
  double last_look_ = now_seconds();
};

// Paces a polling loop: it spins at first, and then sleeps for a small share of the time waited.
class Backoff {
 public:
  // A rank whose GPU does the work, and that has a core to itself, spins for longer.
  explicit Backoff(bool spare_core = false);

  // With `transferring` it spins on, since a sleep would stall the transfer.
  void pause(bool transferring = false);
  void reset() { since_ = 0; }  // something has happened

 private:
  double spin_seconds_;
  double since_ = 0;
};

// What one look at a wait found.
enum class Poll {
  done,
  progress,      // something moved, so the deadline starts afresh
  transferring,  // nothing did, but a transfer moves only while this rank polls
  idle,
};

// Calls `poll` until it is done. Returns false if it makes no progress for `patience_seconds`.
bool poll_until(double patience_seconds, const std::function<Poll()>& poll,
                Backoff backoff = Backoff());

}  // namespace fastnet::dist
