#pragma once

// From the hosts that answer to the mpirun command for them.

#include <map>
#include <string>
#include <vector>

#include "fastnet/launch/hosts.h"
#include "fastnet/launch/launch.h"

namespace fastnet::launch {

using Environment = std::map<std::string, std::string>;

// The software and settings of the host that the launch runs on.
struct Site {
  std::string program;  // this one's absolute path, which must hold on every host
  std::string mpirun = "mpirun";
  Environment environment;
  bool has_ulfm = false;
  bool has_ucx = false;
  bool interfaces_chosen = false;  // by the user or the administrator
};

struct Command {
  std::vector<std::string> words;
  Environment environment;  // all of it

  // For a shell, after the variables that differ from `inherited`.
  std::string text(const Environment& inherited) const;
};

struct Plan {
  Command command;
  std::vector<std::string> rank_hosts;  // by rank
  std::vector<std::string> notes;       // what was chosen, and why
};

Plan make_plan(const std::vector<Host>& hosts, const JobShape& job, const LaunchOptions& options,
               const Site& site);
// Runs `fastnet launch --probe` on a host, by the way that its ranks would take.
Command probe_command(const std::string& host, const LaunchOptions& options, const Site& site);

// The fastest subnet in which every host has an address of its own. Empty if there is none.
std::string common_subnet(const std::vector<Host>& hosts);

}  // namespace fastnet::launch
