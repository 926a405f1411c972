#include "fastnet/dist/interfaces.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <set>
#include <string_view>

#include "fastnet/dist/mpi.h"

namespace fastnet::dist {
namespace {

uint32_t ipv4(const sockaddr* address) {
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
}

std::string dotted(uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 255, address >> 8 & 255,
                     address & 255);
}

bool file_chooses_interfaces(const std::string& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file >> std::ws, line);) {
    if (line.starts_with("btl_tcp_if_")) return true;
  }
  return false;
}

}  // namespace

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if ((entry->ifa_flags & IFF_UP) == 0) continue;
    const uint32_t address = ipv4(entry->ifa_addr);
    const uint32_t mask = ipv4(entry->ifa_netmask);
    int64_t megabits = 0;
    std::ifstream(fmt::format("/sys/class/net/{}/speed", entry->ifa_name)) >> megabits;
    interfaces.push_back({entry->ifa_name, dotted(address),
                          fmt::format("{}/{}", dotted(address & mask), std::popcount(mask)),
                          std::max<int64_t>(megabits, 0)});
  }
  return interfaces;
}

bool is_host_only(const std::string& name) {
  constexpr std::array<std::string_view, 10> kPrefixes = {
      "lo:",   "docker", "podman", "virbr",        "lxcbr",
      "lxdbr", "cni",    "kube-",  "nodelocaldns", "vmnet"};
  // Docker names a network's bridge by 12 hex digits. A "br-" of another form may be the uplink.
  const bool docker_network = name.starts_with("br-") && name.size() == 15 &&
                              name.find_first_not_of("0123456789abcdef", 3) == std::string::npos;
  return name == "lo" || docker_network ||
         std::ranges::any_of(kPrefixes, [&name](auto prefix) { return name.starts_with(prefix); });
}

bool user_chose_interfaces() {
  const char* home = std::getenv("HOME");
  return std::getenv("OMPI_MCA_btl_tcp_if_include") != nullptr ||
         std::getenv("OMPI_MCA_btl_tcp_if_exclude") != nullptr ||
         (home != nullptr &&
          file_chooses_interfaces(std::string(home) + "/.openmpi/mca-params.conf")) ||
         file_chooses_interfaces(mpi::prefix() + "/etc/openmpi-mca-params.conf") ||
         file_chooses_interfaces("/etc/openmpi/openmpi-mca-params.conf");
}

void exclude_host_only_interfaces() {
  if (user_chose_interfaces()) return;
  std::set<std::string> names;
  for (const Interface& interface : list_interfaces()) {
    if (is_host_only(interface.name)) names.insert(interface.name);
  }
  names.insert("lo");
  if (names.size() == 1) return;  // Open MPI's own default
  setenv("OMPI_MCA_btl_tcp_if_exclude", fmt::format("{}", fmt::join(names, ",")).c_str(), 1);
}

}  // namespace fastnet::dist
