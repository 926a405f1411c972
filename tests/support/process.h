#pragma once

// Running real programs, each with a deadline, so that a hang is a failure.

#include <functional>
#include <string>
#include <vector>

#include "tests/support/temp_dir.h"

namespace fastnet::test {

inline constexpr double kDeadlineSeconds = 90;

// Throws if `condition` does not come true in time.
void wait_until(const std::function<bool()>& condition, const std::string& what,
                double seconds = kDeadlineSeconds);

struct Finished {
  int status = 0;  // 128 + the signal, if one ended it
  std::string out;
  std::string err;
};

// A command in a session of its own, with the built programs first on its PATH.
class Process {
 public:
  // The command is one simple shell command, and may start with VARIABLE=value.
  Process(const std::string& directory, const std::string& command);
  ~Process();  // kills whatever is left of the session
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  int pid() const { return pid_; }
  // The process that mpirun started as this rank, or 0 if there is none now.
  int rank_pid(int rank) const;
  bool rank_catches(int rank, int signal) const;  // whether it has a handler for it
  void signal(int number) const;
  void signal_rank(int rank, int number) const;

  std::string log() const;  // standard error so far
  void wait_for_log(const std::string& text) const;
  // Waits until no process of the session is left.
  Finished wait(double seconds = kDeadlineSeconds);

 private:
  std::vector<int> session() const;

  std::string command_;
  TempDir files_;
  int pid_ = 0;
  bool reaped_ = false;
};

}  // namespace fastnet::test
