#include "fastnet/core/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "fastnet/core/error.h"

namespace fastnet {
namespace {

std::string failure(const std::string& path, const char* action) {
  const int code = errno;
  const bool full = code == ENOSPC || code == EDQUOT;
  return fmt::format("{}: cannot {}: {}{}", path, action, std::generic_category().message(code),
                     full ? "; free some space there" : "");
}

int open_for_reading(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    const bool missing = errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    if (missing) throw InputError(failure(path, "open it"));
    throw UnreadableFile(failure(path, "open it"));
  }
  struct stat status {};
  if (fstat(descriptor, &status) == 0 && !S_ISREG(status.st_mode)) {
    close(descriptor);
    throw InputError(path + ": is not a regular file");
  }
  return descriptor;
}

int open_for_writing(const std::string& path, int flags) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) throw Error(failure(path, "write it"));
  return descriptor;
}

mode_t type_of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

std::string read_once(const std::string& path, uint64_t max_bytes) {
  const File file(path, File::Mode::read);
  const uint64_t size = file.size();
  if (size > max_bytes) {
    throw InputError(fmt::format("{}: has {} bytes, past the limit of {}", path, size, max_bytes));
  }
  std::string bytes(size, '\0');
  file.read_at(0, bytes.data(), bytes.size());
  return bytes;
}

}  // namespace

File::File(std::string path, Mode mode)
    : path_(std::move(path)),
      descriptor_(mode == Mode::read
                      ? open_for_reading(path_)
                      : open_for_writing(path_, mode == Mode::append ? O_APPEND : O_TRUNC)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

uint64_t File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) throw UnreadableFile(failure(path_, "find its size"));
  return status.st_size;
}

void File::read_at(uint64_t offset, void* data, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(data) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw UnreadableFile(failure(path_, "read it"));
    if (count == 0) throw InputError(fmt::format("{}: is cut off at byte {}", path_, size()));
    done += count;
  }
}

void File::write(const void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error(failure(path_, "write it"));
    done += count;
  }
}

void File::rewind() {
  if (lseek(descriptor_, 0, SEEK_SET) != 0) throw Error(failure(path_, "rewind it"));
}

void File::commit() {
  if (fsync(descriptor_) != 0) throw Error(failure(path_, "sync it"));
  if (close(std::exchange(descriptor_, -1)) != 0) throw Error(failure(path_, "close it"));
}

std::string read_file(const std::string& path, uint64_t max_bytes) {
  for (const int milliseconds : {20, 300}) {
    try {
      return read_once(path, max_bytes);
    } catch (const UnreadableFile&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    }
  }
  return read_once(path, max_bytes);
}

void replace_file(const std::string& path, std::string_view bytes) {
  const std::string aside = path + ".partial";
  try {
    File file(aside, File::Mode::replace);
    file.write(bytes);
    file.commit();
    rename_path(aside, path);
  } catch (const Error&) {
    unlink(aside.c_str());
    throw;
  }
  sync_directory(parent_directory(path));
}

void rename_path(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) throw Error(failure(from, "rename it"));
}

void sync_directory(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  // Some network file systems cannot sync a directory, and say so with EINVAL.
  if (!directory || (fsync(dirfd(directory.get())) != 0 && errno != EINVAL)) {
    throw Error(failure(path, "sync it"));
  }
}

std::string parent_directory(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

bool is_file(const std::string& path) { return type_of(path) == S_IFREG; }

bool is_directory(const std::string& path) { return type_of(path) == S_IFDIR; }

std::vector<DirectoryEntry> list_directory(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) throw InputError(failure(path, "list it"));
  std::vector<DirectoryEntry> entries;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr && errno != 0) throw InputError(failure(path, "list it"));
    if (entry == nullptr) break;
    if (entry->d_name[0] == '.') continue;
    // Asking for each file's type would cost a million calls on a large data set.
    const bool unsure = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
    entries.push_back({entry->d_name, unsure ? is_directory(path + "/" + entry->d_name)
                                             : entry->d_type == DT_DIR});
  }
  std::ranges::sort(entries, {}, &DirectoryEntry::name);
  return entries;
}

}  // namespace fastnet
