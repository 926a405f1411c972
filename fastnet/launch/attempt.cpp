#include "fastnet/launch/attempt.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

namespace fastnet::launch {
namespace {

using cluster::Cause;
using cluster::Notice;

constexpr double kFirstHeartbeatFactor = 4;  // logging in and loading libraries take longer
constexpr double kBeginSavingSeconds = 8;
constexpr double kLeaveSeconds = 8;
constexpr double kKillSeconds = 3;

}  // namespace

Attempt::Attempt(int ranks, double host_timeout)
    : host_timeout_(host_timeout), heard_by_(ranks, kFirstHeartbeatFactor * host_timeout) {}

void Attempt::hear(const Notice& notice, double now) {
  const auto is_rank = [this](int64_t rank) { return rank >= 0 && rank < std::ssize(heard_by_); };
  switch (notice.kind) {
    case Notice::Kind::heartbeat:
      if (is_rank(notice.rank)) {
        double& due = heard_by_[notice.rank];
        if (due != HUGE_VAL) due = now + host_timeout_;
      }
      // A save is never cut short, however long it takes.
      if (notice.number != 0 && !leaving_) {
        terminate_at_ = std::max(terminate_at_, now + kBeginSavingSeconds);
      }
      break;
    case Notice::Kind::started: ending_.started = true; break;
    case Notice::Kind::saved:
      ending_.saved_step = notice.number;
      ending_.regrouped = regroup_wanted_;
      break;
    case Notice::Kind::lost:
      if (is_rank(notice.number)) heard_by_[notice.number] = HUGE_VAL;
      ++ending_.workers_lost;
      regroup();
      break;
    case Notice::Kind::outcome:
      ending_.outcome = notice.text;
      ending_.signal = static_cast<int>(notice.number);
      break;
    case Notice::Kind::exit: {
      const auto cause = static_cast<Cause>(notice.number);
      // The first error is the cause of the others, but only rank 0 can say that all went well.
      if (cause == Cause::success ? notice.rank == 0 : !ending_.cause) {
        ending_.cause = cause;
        ending_.error = notice.text;
      }
      if (notice.rank != 0) break;
      leaving_ = true;
      terminate_at_ = now + (ending_.silent_ranks.empty() ? kLeaveSeconds : 0);
      break;
    }
    default: break;
  }
}

std::vector<int> Attempt::find_silent(double now) const {
  // The ranks of a lost host fall silent within a heartbeat of each other.
  const double horizon = now + host_timeout_ / 8;
  std::vector<int> ranks;
  if (now <= std::ranges::min(heard_by_)) return ranks;
  for (int rank = 0; rank < std::ssize(heard_by_); ++rank) {
    if (heard_by_[rank] < horizon) ranks.push_back(rank);
  }
  return ranks;
}

Request Attempt::terminate(double now) {
  kill_at_ = now + kKillSeconds;
  return Request::terminate;
}

Request Attempt::next_request(double now) {
  ending_.seconds = now;
  if (kill_at_) {
    if (now < *kill_at_) return Request::none;
    kill_at_ = HUGE_VAL;
    return Request::kill;
  }
  if (now >= terminate_at_) return terminate(now);
  if (leaving_ || !ending_.silent_ranks.empty()) return Request::none;

  ending_.silent_ranks = find_silent(now);
  if (!ending_.silent_ranks.empty()) {
    if (!ending_.started || ending_.silent_ranks.front() == 0) return terminate(now);
    terminate_at_ = now + kBeginSavingSeconds;
    return Request::save_without_waiting;
  }
  if (stop_wanted_ && !ending_.started) return terminate(now);  // there is nothing to save yet
  const bool stop = (stop_wanted_ || ending_.regrouped) && !std::exchange(stop_sent_, true);
  return stop ? Request::save_and_stop : Request::none;
}

Decision RetryPolicy::decide(const Ending& ending, bool user_stopped) {
  using enum Decision::Kind;
  const bool progressed = ending.saved_step > saved_step_;
  saved_step_ = std::max(saved_step_, ending.saved_step);
  if (ending.cause == Cause::bad_input && (ending.started || !user_stopped)) {
    return {refuse, ending.error};
  }
  if (ending.cause == Cause::diverged) return {fail, ending.error};
  if (ending.cause == Cause::success) {
    // SIGUSR1 from elsewhere, such as Slurm, is a wish to stop. SIGTERM is mpirun ending the job.
    const bool unasked = ending.signal == SIGTERM || ending.signal == cluster::kRanksLostSignal;
    const bool regrouped = ending.regrouped && ending.signal == SIGUSR1;
    if (user_stopped || ending.outcome != "stopped" || !(unasked || regrouped))
      return {succeed, ""};
    if (regrouped) return {restart, "the job has stopped so that its ranks can change"};
  }
  if (user_stopped && (!ending.started || !ending.outcome.empty())) return {succeed, ""};
  const Decision decision = after_failure(ending, progressed);
  return user_stopped || !resumable_ ? Decision{fail, decision.reason} : decision;
}

Decision RetryPolicy::after_failure(const Ending& ending, bool progressed) {
  using enum Decision::Kind;
  constexpr double kUnrelatedSeconds = 600;  // errors this far apart, with progress, are chance
  std::string reason = ending.error.empty() ? "a rank or a host has died" : ending.error;
  if (!ending.silent_ranks.empty()) {
    reason = fmt::format("rank {} has fallen silent", ending.silent_ranks.front());
  }

  std::string error = ending.cause == Cause::error && ending.silent_ranks.empty() ? reason : "";
  std::erase_if(error, [](unsigned char c) { return std::isdigit(c) != 0; });
  const bool repeats = !error.empty() && error == last_error_;
  last_error_ = error;
  if (repeats && !(progressed && ending.seconds > kUnrelatedSeconds)) {
    return {fail, reason + " (twice in a row, so it is not tried again)"};
  }
  fruitless_ = progressed ? 0 : fruitless_ + 1;
  if (fruitless_ < kMostFruitless) return {restart, reason};
  return {fail, fmt::format("{} ({} attempts in a row have ended without a new checkpoint)", reason,
                            fruitless_)};
}

}  // namespace fastnet::launch
