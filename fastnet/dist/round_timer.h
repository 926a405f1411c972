#pragma once

#include <algorithm>

namespace fastnet::dist {

// When a round stops waiting for stragglers: once no gradient has come for `grace` times as long
// as the round had taken until then. So it suits any network and machine. Times are in seconds.
class RoundTimer {
 public:
  explicit RoundTimer(double grace) : grace_(grace) {}

  void start(double now) {  // does nothing if it runs already
    if (!running_) started_at_ = arrived_at_ = now;
    running_ = true;
  }
  void stop() { *this = RoundTimer(grace_); }
  void note_arrival(double now) {
    arrived_at_ = now;
    ++arrivals_;
  }

  bool overdue(double now) const {
    constexpr double kJitterSeconds = 0.005;
    // Workers that take turns on one GPU report evenly, so a few of them come far apart.
    constexpr double kFew = 3;
    if (grace_ == 0 || arrivals_ == 0) return false;
    const double allowed = grace_ * std::max(1.0, kFew / arrivals_) * (arrived_at_ - started_at_);
    return now - arrived_at_ > std::max(allowed, kJitterSeconds);
  }

 private:
  double grace_;
  bool running_ = false;
  double started_at_ = 0;
  double arrived_at_ = 0;
  int arrivals_ = 0;
};

}  // namespace fastnet::dist
