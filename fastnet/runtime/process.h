#pragma once

// Facts about this process, and the signals that ask it to stop.

#include <cstdint>
#include <string>

#include "fastnet/dist/transport.h"

namespace fastnet {

// All but the fields about the device.
dist::RankInfo describe_process();
int64_t resident_bytes();
double seconds_since_start();

// From now on, this signal asks for an orderly stop. With `once`, a second one kills.
void stop_on_signal(int signal, bool once);
int stop_signal();                    // the latest that has arrived, or 0
std::string signal_name(int signal);  // "SIGTERM"

// A process may train more than once. A signal stops the run that is under way or else the next,
// and none after that.
class StopScope {
 public:
  StopScope();
  ~StopScope();
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
};

}  // namespace fastnet
