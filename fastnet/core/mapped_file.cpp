#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <system_error>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"

namespace fastnet {
namespace {

// Reading past the end of a file that has shrunk raises SIGBUS. Its handler cannot throw or take a
// lock, but it can look the address up here and name the file.
std::array<std::atomic<const MappedFile*>, 64> mapped_files;
struct sigaction earlier_action;

constexpr std::string_view kChanged =
    ": was rewritten while it was being read; put it back as it was and resume, and write new "
    "data to another file";

void on_bus_error(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  for (const MappedFile* file : mapped_files) {
    if (file == nullptr) continue;
    if (address - reinterpret_cast<uintptr_t>(file->bytes().data()) >= file->bytes().size())
      continue;
    static std::atomic_flag reported;
    while (reported.test_and_set()) pause();  // another thread is about to end the process
    const std::array<std::string_view, 4> message = {"error: ", file->path(), kChanged, "\n"};
    for (const std::string_view part : message) {
      if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
    }
    _exit(2);
  }
  sigaction(SIGBUS, &earlier_action, nullptr);  // the access is repeated, and meets that one
}

void replace_entry(const MappedFile* from, const MappedFile* to) {
  for (std::atomic<const MappedFile*>& entry : mapped_files) {
    const MappedFile* expected = from;
    if (entry.compare_exchange_strong(expected, to)) return;
  }
}

int64_t modified_nanoseconds(const File& file) {
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0) return -1;
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

MappedFile::MappedFile(const std::string& path)
    : file_(path, File::Mode::read), modified_(modified_nanoseconds(file_)), size_(file_.size()) {
  if (size_ == 0) return;
  data_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.descriptor(), 0);
  if (data_ == MAP_FAILED) {
    throw Error(path + ": cannot map it into memory: " + std::generic_category().message(errno));
  }
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_action);
  });
  replace_entry(nullptr, this);
}

MappedFile::~MappedFile() {
  if (data_ == nullptr) return;
  replace_entry(this, nullptr);
  munmap(data_, size_);
}

void MappedFile::check_unchanged() const {
  if (modified_nanoseconds(file_) != modified_) throw InputError(path() + std::string(kChanged));
}

}  // namespace fastnet
