#include "fastnet/runtime/process.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <ctime>
#include <fstream>
#include <sstream>

#include "fastnet/dist/launcher.h"
#include "fastnet/dist/waiting.h"

namespace fastnet {
namespace {

std::atomic<int> latest_signal = 0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
std::atomic<bool> signal_spent = false;
const double kLoadedAt = dist::now_seconds();

cpu_set_t affinity_of(pid_t process) {
  cpu_set_t mask{};
  sched_getaffinity(process, sizeof(mask), &mask);
  return mask;
}

// In seconds since boot, or 0 if the system does not say.
double start_time() {
  constexpr int kFieldsBefore = 19;  // counted from the end of the program's name
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < kFieldsBefore; ++i) fields >> skipped;
  double ticks = 0;
  fields >> ticks;
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

}  // namespace

dist::RankInfo describe_process() {
  constexpr int kThreadsOfOneCore = 2;
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const cpu_set_t own = affinity_of(0);
  const cpu_set_t launcher = affinity_of(getppid());
  const int cores = std::max(1, CPU_COUNT(&own));
  return {.host = host[0] != '\0' ? host.data() : "localhost",
          .pid = getpid(),
          .affinity = std::string(reinterpret_cast<const char*>(&own), sizeof(own)),
          .cores = cores,
          .pinned = dist::launcher_seat().launched && cores <= kThreadsOfOneCore &&
                    cores < CPU_COUNT(&launcher)};
}

int64_t resident_bytes() {
  int64_t all_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

double seconds_since_start() {
  // Only the system's record includes the time taken to load our libraries.
  const double started = start_time();
  if (started == 0) return dist::now_seconds() - kLoadedAt;
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec) - started;
}

void stop_on_signal(int signal, bool once) {
  struct sigaction action {};
  action.sa_handler = [](int number) {
    latest_signal = number;
    signal_spent = false;
  };
  action.sa_flags = SA_RESTART | (once ? static_cast<int>(SA_RESETHAND) : 0);
  sigaction(signal, &action, nullptr);
}

int stop_signal() { return latest_signal; }

std::string signal_name(int signal) {
  switch (signal) {
    case SIGHUP: return "SIGHUP";
    case SIGINT: return "SIGINT";
    case SIGTERM: return "SIGTERM";
    case SIGUSR1: return "SIGUSR1";
    case SIGUSR2: return "SIGUSR2";
    default: return "signal " + std::to_string(signal);
  }
}

StopScope::StopScope() {
  if (signal_spent.exchange(false)) latest_signal = 0;
}

StopScope::~StopScope() { signal_spent = latest_signal != 0; }

}  // namespace fastnet
