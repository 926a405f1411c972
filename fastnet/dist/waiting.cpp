#include "fastnet/dist/waiting.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace fastnet::dist {
namespace {

constexpr double kLongestGlanceSeconds = 0.05;
constexpr double kLongSpinSeconds = 20e-3;  // outlasts a step on a GPU

constexpr double kShortSpinSeconds = 100e-6;
constexpr double kLongestSleepSeconds = 500e-6;
constexpr double kSleepShare = 1.0 / 16;

}  // namespace

double WatchClock::seconds() {
  const double previous = std::exchange(last_look_, now_seconds());
  return seconds_ += std::min(last_look_ - previous, kLongestGlanceSeconds);
}

Backoff::Backoff(bool spare_core)
    : spin_seconds_(spare_core ? kLongSpinSeconds : kShortSpinSeconds) {}

void Backoff::pause(bool transferring) {
  const double now = now_seconds();
  if (since_ == 0) since_ = now;
  const double waited = now - since_;
  if (waited < spin_seconds_) return;
  if (transferring) return std::this_thread::yield();
  std::this_thread::sleep_for(
      std::chrono::duration<double>(std::min(waited * kSleepShare, kLongestSleepSeconds)));
}

bool poll_until(double patience_seconds, const std::function<Poll()>& poll, Backoff backoff) {
  for (WatchClock silence;;) {
    const Poll found = poll();
    if (found == Poll::done) return true;
    if (found == Poll::progress) {
      silence = {};
      backoff.reset();
    } else if (silence.seconds() > patience_seconds) {
      return false;
    }
    backoff.pause(found == Poll::transferring);
  }
}

}  // namespace fastnet::dist
