#pragma once

// What the ranks of a job and `fastnet launch` tell each other. Notices go up as marked lines of
// standard output, which mpirun carries from every host, so no other connection is needed. Requests
// come down as signals: SIGUSR1 saves and stops, and kRanksLostSignal does so without waiting for
// any other rank.

#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

namespace fastnet::cluster {

inline constexpr int kRanksLostSignal = SIGUSR2;

// What the supervisor passes down, in the environment.
struct Supervision {
  static constexpr const char* kVariable = "FASTNET_SUPERVISION";

  std::string launch;  // one word that is unique to it
  int64_t attempt = 0;
  bool has_checkpoint = false;  // an earlier attempt had one, so this one may not start afresh
  bool on_terminal = false;

  std::string text() const;
  static std::optional<Supervision> from_environment();
};

// Why a rank ends.
enum class Cause { success, bad_input, diverged, lost_rank, error };

struct Notice {
  enum class Kind {
    heartbeat,  // number: whether a checkpoint is being written
    directory,  // text: the run directory, which rank 0 now holds
    started,    // number: the samples in a step
    saved,      // number: the step of the newest checkpoint
    lost,       // number: a rank that has died
    progress,   // text: the progress bar
    outcome,    // text: the status; number: the signal that stopped the run
    exit,       // number: a Cause; text: the error
    host,       // text: the answer to a probe
  };
  static constexpr std::string_view kMark = "\036fastnet ";

  Kind kind = Kind::heartbeat;
  int rank = 0;
  int64_t number = 0;
  std::string text;

  std::string line() const;
  static std::optional<Notice> parse(std::string_view line);  // which starts with kMark
};

// These do nothing unless the job is supervised. Any thread may call them.
void notify(Notice::Kind kind, int64_t number, const std::string& text = {});
void note_saving(bool saving);

// Sends this rank's heartbeats for as long as the result lives, and hands over its progress bar.
std::jthread join_supervisor();

}  // namespace fastnet::cluster
