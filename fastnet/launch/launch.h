#pragma once

// `fastnet launch`: starts a job under mpirun, watches it, and starts it again on the hosts that
// are left, or that have come. The decisions are pure logic, in plan.h and attempt.h.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fastnet::launch {

// What the supervisor must know of the command that it runs.
struct JobShape {
  std::vector<std::string> arguments;  // "train", "net.cfg", ...
  bool resumable = false;
  bool sync = false;
  int masters = 1;
  bool master_per_node = false;
  bool may_choose_masters = false;  // the user has not, and the rule allows one on each host
  bool uses_every_gpu = true;       // not under --device cpu or cuda:K
  bool global_batch_given = false;
  int least_ranks = 1;
  double max_minutes = 0;
};

struct LaunchOptions {
  std::string hostfile;  // by default a Slurm allocation, or else this machine
  int workers = 0;       // on each host; 0 means its GPUs, or 1
  std::optional<bool> ulfm;
  std::vector<std::string> forwarded;  // more variables to pass on
  double host_timeout = 15;            // seconds without a heartbeat
  bool dry_run = false;
};

// Returns once the job has finished, or has saved and stopped as asked. Otherwise throws: an
// InputError if the job refused its input.
void supervise(const LaunchOptions& options, const JobShape& job);

}  // namespace fastnet::launch
