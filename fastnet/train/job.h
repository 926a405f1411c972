#pragma once

// The life of a job, whatever its work: each rank opens its device, the workers greet the master,
// and the master ends by dismissing them. A fault on any rank is thrown once, on the master.

#include <exception>
#include <functional>

#include "fastnet/train/compute.h"

namespace fastnet {

class Crew;
class Uplink;

// In seconds.
struct Deadlines {
  double worker = 60;    // for a gradient
  double master = 600;   // for any word from the master
  double startup = 900;  // for each stage before the first step
};

using BackendFactory = std::function<OpenedBackend(const ComputeOptions&, const dist::Seat&)>;

struct JobOptions {
  ComputeOptions compute;
  Deadlines deadlines;
  BackendFactory open = open_backend;
  bool always_start_mpi = false;  // even without a launcher
};

// Runs `lead` on rank 0, which must call Crew::cast(), and `follow` on every other rank.
// Call it within run_main().
void run_job(const JobOptions& options, const std::function<void(Crew&)>& lead,
             const std::function<void(Uplink&)>& follow);

// Joins the job only to end it with `fault`.
void fail_job(const std::exception_ptr& fault);

}  // namespace fastnet
