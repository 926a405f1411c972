#pragma once

// What `fastnet doctor` finds out about a machine and a job.

#include <optional>
#include <string>
#include <vector>

#include "fastnet/cluster/job_options.h"
#include "fastnet/dist/transport.h"

namespace fastnet {

struct RoundTrip {
  size_t bytes = 0;  // each way
  double seconds = 0;
};

struct TransportReport {
  dist::Transport transport = dist::Transport::host;
  std::string why_not;  // empty if it works
  bool copies = true;   // false where the ranks share the very buffers
  std::vector<RoundTrip> trips;
};

struct Diagnosis {
  std::vector<std::string> gpus;  // that rank 0 can see
  std::string why_no_gpu;
  std::string libraries;
  std::string mpi;
  bool cuda_aware = false;
  bool fault_tolerant = false;
  std::vector<std::string> placement;
  int measured_rank = 0;  // the master's peer in `transports`
  std::vector<TransportReport> transports;
  std::vector<std::string> advice;
};

// Times messages of 1 KiB to `max_bytes`. Every rank calls it, and only rank 0 gets the result.
std::optional<Diagnosis> diagnose(const JobOptions& options, size_t max_bytes);

}  // namespace fastnet
