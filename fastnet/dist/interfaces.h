#pragma once

// The network interfaces that lead to other hosts.

#include <cstdint>
#include <string>
#include <vector>

namespace fastnet::dist {

struct Interface {
  std::string name;
  std::string address;   // "10.9.0.3"
  std::string subnet;    // "10.9.0.0/24"
  int64_t megabits = 0;  // per second; 0 if it does not say
};

// Those that are up and have an IPv4 address.
std::vector<Interface> list_interfaces();

// Loopback, and the bridges of containers and virtual machines. Every host has these at the same
// address, so a rank that dials one reaches its own host and waits there.
bool is_host_only(const std::string& name);

// Whether the environment, or a file of Open MPI's parameters, says which interfaces to use.
bool user_chose_interfaces();
// Otherwise, keeps Open MPI off the host-only ones. Call it before MPI starts.
void exclude_host_only_interfaces();

}  // namespace fastnet::dist
