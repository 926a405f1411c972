#pragma once

// The supervisor's decisions. They touch no process and read no clock: times are arguments.

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/cluster/supervision.h"

namespace fastnet::launch {

// What to do to mpirun.
enum class Request {
  none,
  save_and_stop,
  save_without_waiting,  // ranks are lost
  terminate,
  kill,
};

// What is known of an attempt once its mpirun has gone.
struct Ending {
  std::optional<cluster::Cause> cause;  // nothing if it ended without a word
  std::string error;                    // the first
  std::string outcome;                  // the status that rank 0 wrote, if it got that far
  int signal = 0;                       // that stopped rank 0
  bool started = false;                 // training did
  bool regrouped = false;               // it was stopped to take in hosts or replace workers
  int64_t saved_step = -1;
  std::vector<int> silent_ranks;
  int workers_lost = 0;
  double seconds = 0;
};

// One run of mpirun, from time 0.
class Attempt {
 public:
  Attempt(int ranks, double host_timeout);

  void hear(const cluster::Notice& notice, double now);
  void stop() { stop_wanted_ = true; }
  void regroup() { regroup_wanted_ = true; }  // at the next checkpoint
  // Call it often. Gives each request once.
  Request next_request(double now);
  const Ending& ending() const { return ending_; }

 private:
  std::vector<int> find_silent(double now) const;
  Request terminate(double now);

  double host_timeout_;
  std::vector<double> heard_by_;  // for each rank, when its next heartbeat is overdue
  Ending ending_;
  bool stop_wanted_ = false;
  bool regroup_wanted_ = false;
  bool stop_sent_ = false;
  bool leaving_ = false;  // rank 0 has said its last
  double terminate_at_ = HUGE_VAL;
  std::optional<double> kill_at_;
};

struct Decision {
  enum class Kind { restart, succeed, fail, refuse };
  Kind kind = Kind::restart;
  std::string reason;
};

// Whether another attempt is worth making.
class RetryPolicy {
 public:
  static constexpr int kMostFruitless = 5;  // failures in a row without a newer checkpoint

  explicit RetryPolicy(bool resumable) : resumable_(resumable) {}
  Decision decide(const Ending& ending, bool user_stopped);
  bool has_checkpoint() const { return saved_step_ >= 0; }

 private:
  Decision after_failure(const Ending& ending, bool progressed);

  bool resumable_;
  int64_t saved_step_ = -1;
  int fruitless_ = 0;
  std::string last_error_;  // without its numbers
};

}  // namespace fastnet::launch
