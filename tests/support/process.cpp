#include "tests/support/process.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "tests/support/paths.h"

namespace fastnet::test {
namespace {

// $1 is the working directory, $2 the process's own, $3 the programs' and $4 the command.
// MPI stays off the network, and keeps the files that a kill leaves behind where we remove them.
// UCX is not used, and its memory hooks would add 0.4 s to the start of every process.
constexpr const char* kScript = R"(
cd "$1" || exit
exec </dev/null >>"$2/out" 2>>"$2/err"
export PATH="$3:$PATH" TMPDIR="$2" OMPI_MCA_btl_sm_backing_directory="$2"
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=^ofi,uct,tcp,openib UCX_MEM_EVENTS=no UCX_MEM_MMAP_HOOK_MODE=none
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
eval "exec env $4"
)";

// Empty if the file is not there, as when its process has just gone.
std::string slurp(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// A process that looks dead holds its files, and so its locks, until its last thread has gone.
bool lives(int pid) {
  const std::string status = slurp(fmt::format("/proc/{}/status", pid));
  const auto says = [&status](const char* text) { return status.find(text) != std::string::npos; };
  const bool threads_gone = says("Threads:\t1\n") || says("Threads:\t0\n");
  return !status.empty() && !(says("State:\tZ") && threads_gone);
}

}  // namespace

void wait_until(const std::function<bool()>& condition, const std::string& what, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error(fmt::format("waited {} s in vain for {}", seconds, what));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Process::Process(const std::string& directory, const std::string& command) : command_(command) {
  std::array<std::string, 8> words = {"sh",      "-c",          kScript,   "sh",
                                      directory, files_.path(), bin_dir(), command};
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error = posix_spawn(&pid_, "/bin/sh", nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw std::runtime_error("cannot start " + command);
}

Process::~Process() {
  if (reaped_) return;
  kill(pid_, SIGKILL);
  for (const int member : session()) kill(member, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::vector<int> Process::session() const {
  std::vector<int> members;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto pid = static_cast<int>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid > 0 && getsid(pid) == pid_ && lives(pid)) members.push_back(pid);
  }
  return members;
}

int Process::rank_pid(int rank) const {
  const std::string variable = fmt::format("OMPI_COMM_WORLD_RANK={}", rank) + '\0';
  for (const int member : session()) {
    const std::string environment = slurp(fmt::format("/proc/{}/environ", member));
    if (environment.find(variable) != std::string::npos) return member;
  }
  return 0;
}

bool Process::rank_catches(int rank, int signal) const {
  const std::string key = "SigCgt:";
  const std::string status = slurp(fmt::format("/proc/{}/status", rank_pid(rank)));
  const size_t at = status.find(key);
  return at != std::string::npos &&
         (std::stoull(status.substr(at + key.size()), nullptr, 16) >> (signal - 1) & 1) != 0;
}

void Process::signal(int number) const { kill(pid_, number); }

void Process::signal_rank(int rank, int number) const {
  const int target = rank_pid(rank);
  if (target == 0)
    throw std::runtime_error(fmt::format("rank {} is not running:\n{}", rank, log()));
  kill(target, number);
}

std::string Process::log() const {
  std::string text = slurp(files_ / "err");
  std::erase(text, '\0');  // mpirun ends its own messages with one
  return text;
}

void Process::wait_for_log(const std::string& text) const {
  const auto logged = [&] { return log().find(text) != std::string::npos; };
  wait_until([&] { return logged() || session().empty(); }, "the log to say: " + text);
  if (logged()) return;
  throw std::runtime_error(fmt::format("`{}` ended without \"{}\":\n{}", command_, text, log()));
}

// The first process is reaped last, so that its id, which names the session, stays ours.
Finished Process::wait(double seconds) {
  const auto leader_ended = [this] {
    siginfo_t info{};
    return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
  };
  try {
    wait_until([&] { return leader_ended() && session().empty(); }, command_, seconds);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}, which logged:\n{}", error.what(), log()));
  }
  int status = 0;
  waitpid(pid_, &status, 0);
  reaped_ = true;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), slurp(files_ / "out"),
          log()};
}

}  // namespace fastnet::test
