#include "tests/checkpoint/faults.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>

namespace fastnet::test {
namespace {

std::atomic<int> calls_to_spare = -1;
std::atomic<Fault::Kind> armed_kind;
std::atomic<const char*> struck_call = "";

bool strikes(const char* name) {
  if (calls_to_spare < 0 || calls_to_spare-- > 0) return false;
  struck_call = name;
  if (armed_kind == Fault::Kind::kill) raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

bool is_written_file(int descriptor) {
  struct stat status {};
  return descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
         (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY;
}

template <class Result = int, class... Arguments>
Result call_library(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class... Arguments>
int call_unless_struck(const char* name, Arguments... arguments) {
  return strikes(name) ? -1 : call_library(name, arguments...);
}

}  // namespace

Fault::Fault(Kind kind, int spared) {
  armed_kind = kind;
  struck_call = "";
  calls_to_spare = spared;
}

Fault::~Fault() { calls_to_spare = -1; }

std::string Fault::struck() { return struck_call.load(); }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ssize_t write(int descriptor, const void* data, size_t bytes) {
  if (is_written_file(descriptor) && strikes("write")) return -1;
  return call_library<ssize_t>("write", descriptor, data, bytes);
}

int close(int descriptor) {
  const bool written = is_written_file(descriptor);
  const int result = call_library("close", descriptor);
  return written && strikes("close") ? -1 : result;
}

int fsync(int descriptor) { return call_unless_struck("fsync", descriptor); }

int mkdir(const char* path, mode_t mode) noexcept {
  return call_unless_struck("mkdir", path, mode);
}

int rename(const char* from, const char* to) noexcept {
  return call_unless_struck("rename", from, to);
}

int unlinkat(int folder, const char* path, int flags) noexcept {
  return call_unless_struck("unlinkat", folder, path, flags);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace fastnet::test
