#include "fastnet/launch/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <vector>

#include "fastnet/core/error.h"
#include "fastnet/dist/host_ranks.h"

namespace fastnet::launch {
namespace {

[[noreturn]] void fail(const std::string& action) {
  throw Error("cannot " + action + ": " + std::generic_category().message(errno));
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

// This process keeps the end that is written open too. Waiting for its closing would be waiting
// for every login to a lost host, and the child's own end is the one that counts.
Child::Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("make a pipe");
  read_end = ends[0];
  write_end = ends[1];
  fcntl(read_end, F_SETFL, O_NONBLOCK);
}

Child::Pipe::~Pipe() {
  close(read_end);
  close(write_end);
}

void Child::Pipe::read_lines(const OnLine& take, bool last) {
  std::array<char, 1 << 16> block;  // as much as a pipe holds
  const ssize_t count = read(read_end, block.data(), block.size());
  if (count > 0) unfinished_.append(block.data(), count);
  std::erase(unfinished_, '\0');  // mpirun ends its own messages with one
  if (last && !unfinished_.empty() && unfinished_.back() != '\n') unfinished_ += '\n';
  size_t begin = 0;
  for (size_t end = 0; (end = unfinished_.find('\n', begin)) != std::string::npos;
       begin = end + 1) {
    take(unfinished_.substr(begin, end - begin));
  }
  unfinished_.erase(0, begin);
}

Child::Child(const Command& command, int orphan_signal) {
  std::vector<std::string> words = command.words;
  std::vector<std::string> variables;
  variables.reserve(command.environment.size());
  for (const auto& [name, value] : command.environment) variables.push_back(name + "=" + value);
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(variables);
  const std::string failure = "cannot run " + words[0] + "; `. scripts/env` puts it on PATH\n";
  pid_ = fork();
  if (pid_ < 0) fail("start " + words[0]);
  if (pid_ > 0) return;

  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, orphan_signal);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(out_.write_end, STDOUT_FILENO);
  dup2(err_.write_end, STDERR_FILENO);
  execvpe(argv[0], argv.data(), envp.data());
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, failure.data(), failure.size());
  _exit(127);
}

Child::~Child() {
  if (status_) return;
  kill();
  waitpid(pid_, nullptr, 0);
}

std::optional<int> Child::poll(const OnLine& out, const OnLine& err, double seconds) {
  std::array<pollfd, 2> ends = {{{out_.read_end, POLLIN, 0}, {err_.read_end, POLLIN, 0}}};
  ::poll(ends.data(), ends.size(), static_cast<int>(1e3 * seconds));
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  err_.read_lines(err, status_.has_value());
  out_.read_lines(out, status_.has_value());
  return status_;
}

// Until it is reaped, its id cannot pass to another process.
void Child::signal(int number) const {
  if (!status_) ::kill(pid_, number);
}

void Child::kill() const {
  if (status_) return;
  signal(SIGSTOP);  // so that it reaps none of its own meanwhile
  for (const int process : dist::child_processes(pid_)) ::kill(process, SIGKILL);
  signal(SIGKILL);
}

}  // namespace fastnet::launch
