#pragma once

// Which hosts a launch may use, and what each has.

#include <optional>
#include <string>
#include <vector>

#include "fastnet/dist/interfaces.h"

namespace fastnet::launch {

// The first word of each line, once each. `slots=` and the like are for mpirun, and are passed
// over. Throws an InputError that gives `path` and the line.
std::vector<std::string> parse_hostfile(const std::string& text, const std::string& path);
// Slurm's short form: "gpu[01-03,07],login" is five hosts.
std::vector<std::string> expand_node_list(const std::string& list);

struct HostReport {
  int gpus = 0;
  int cores = 1;
  bool rdma = false;  // it has an InfiniBand or RoCE port that is up
  std::vector<dist::Interface> interfaces;

  static HostReport of_this_host();
  std::string json() const;
  static std::optional<HostReport> parse(const std::string& json);
};

struct Host {
  std::string name;  // empty for this machine alone
  HostReport report;
};

}  // namespace fastnet::launch
