#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "fastnet/core/file.h"

namespace fastnet::checkpoint {

inline constexpr const char* kLockFile = ".lock";

// Who asks for a run directory.
struct LockClaim {
  // Under `fastnet launch`: a later attempt of one launch takes the lock from an earlier one.
  std::string launch;
  int64_t attempt = 0;
  double patience_seconds = 100;    // outlasts the 90 s for which NFS honours a dead host's lock
  std::function<bool()> cancelled;  // asked while waiting
};

// Makes one process the only writer of a run directory.
//
// A file lock keeps a second run out, but a holder that is cut off from its job may live on with
// it. So each holder also has a hidden folder, and every write goes through that. A successor
// removes the folder, after which the file system itself refuses the old holder's writes.
class RunLock {
 public:
  // Waits for a holder that may be dead. Throws an InputError that names one that stays.
  RunLock(std::string run, const LockClaim& claim);
  ~RunLock();
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;

  // Where to make a file before it is renamed into the run, or to move one that is to go.
  std::string staged(const std::string& name) const { return folder_ + "/" + name; }
  // A path to the run's entry of this name that works only while the lock is held.
  std::string fenced(const std::string& name) const { return folder_ + "/../" + name; }
  void check() const;  // throws an Error if a successor has taken over

 private:
  void acquire(const LockClaim& claim);
  void fence_predecessors() const;

  std::string run_;
  std::string folder_;
  File file_;
  bool supervised_;
};

}  // namespace fastnet::checkpoint
