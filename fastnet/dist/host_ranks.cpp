#include "fastnet/dist/host_ranks.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>

#include "fastnet/dist/launcher.h"

namespace fastnet::dist {
namespace {

int parent_of(const std::filesystem::path& process) {
  std::string line;
  std::getline(std::ifstream(process / "stat"), line);
  char state = 0;
  int parent = 0;
  std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
  return parent;
}

// A process that has ended has no environment.
std::optional<int> rank_of(int process) {
  constexpr std::string_view kName = "OMPI_COMM_WORLD_RANK=";
  std::ifstream environment("/proc/" + std::to_string(process) + "/environ");
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry.starts_with(kName)) return std::atoi(&entry[kName.size()]);
  }
  return std::nullopt;
}

// From the PMIx standard's ABI. Open MPI has loaded the library, but few installations have its
// header.
struct PmixProcess {
  std::array<char, 256> job{};
  uint32_t rank = 0;
};
constexpr uint16_t kPmixBool = 1;

template <class Function>
Function* pmix_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

void ask_pmix_to_kill() {
  auto* create = pmix_function<void*(size_t)>("PMIx_Info_create");
  auto* load = pmix_function<int(void*, const char*, const void*, uint16_t)>("PMIx_Info_load");
  auto* control =
      pmix_function<int(const PmixProcess*, size_t, const void*, size_t, void**, size_t*)>(
          "PMIx_Job_control");
  const char* job = std::getenv("PMIX_NAMESPACE");
  if (create == nullptr || load == nullptr || control == nullptr || job == nullptr) return;

  const Seat seat = launcher_seat();
  std::vector<PmixProcess> targets;
  for (int rank = 0; rank < seat.size; ++rank) {
    if (rank == seat.rank) continue;
    PmixProcess& target = targets.emplace_back();
    std::string_view(job).copy(target.job.data(), target.job.size() - 1);
    target.rank = rank;
  }
  if (targets.empty()) return;  // which would mean all
  const bool yes = true;
  void* directive = create(1);
  load(directive, "pmix.jctrl.kill", &yes, kPmixBool);
  void* results = nullptr;
  size_t result_count = 0;
  control(targets.data(), targets.size(), directive, 1, &results, &result_count);
}

}  // namespace

std::vector<int> child_processes(int parent) {
  std::vector<int> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const int process = std::atoi(entry.path().filename().c_str());
    if (process > 0 && parent_of(entry.path()) == parent) children.push_back(process);
  }
  return children;
}

std::optional<std::vector<int>> ranks_alive_on_host() {
  const int parent = getppid();
  std::string name;
  std::ifstream("/proc/" + std::to_string(parent) + "/comm") >> name;
  constexpr std::array<std::string_view, 4> kDaemons = {"prterun", "prted", "mpirun", "orted"};
  if (std::ranges::count(kDaemons, name) == 0) return std::nullopt;

  std::vector<int> ranks;
  for (const int process : child_processes(parent)) {
    if (const std::optional<int> rank = rank_of(process)) ranks.push_back(*rank);
  }
  std::ranges::sort(ranks);
  if (std::ranges::count(ranks, launcher_seat().rank) == 0) return std::nullopt;
  return ranks;
}

void kill_other_ranks() {
  // The call waits for the launcher, which may itself be out of reach.
  std::packaged_task<void()> request(ask_pmix_to_kill);
  const std::future<void> answered = request.get_future();
  std::thread(std::move(request)).detach();
  answered.wait_for(std::chrono::seconds(2));
}

}  // namespace fastnet::dist
