#include "fastnet/launch/site.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "fastnet/core/file.h"
#include "fastnet/dist/interfaces.h"
#include "fastnet/dist/mpi.h"

namespace fastnet::launch {
namespace {

// Open MPI's UCX layer is either linked in, or a plug-in.
bool has_ucx(const std::string& prefix) {
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    if (line.find("/libucp.so") != std::string::npos) return true;
  }
  return is_file(prefix + "/lib/openmpi/mca_pml_ucx.so");
}

}  // namespace

Site inspect_site() {
  const std::string prefix = dist::mpi::prefix();
  Site site{.program = std::filesystem::read_symlink("/proc/self/exe"),
            .has_ulfm = dist::mpi::has_ulfm(),
            .has_ucx = has_ucx(prefix),
            .interfaces_chosen = dist::user_chose_interfaces()};
  // Named by its full path, mpirun also finds its daemon on the other hosts.
  if (is_file(prefix + "/bin/mpirun")) site.mpirun = prefix + "/bin/mpirun";
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string::npos)
      site.environment[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return site;
}

}  // namespace fastnet::launch
