#include "fastnet/cpu/device.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <mutex>
#include <system_error>

#include "fastnet/core/error.h"

namespace fastnet::cpu {
namespace {

class ReadyEvent final : public Event {
 public:
  bool ready() override { return true; }
  void synchronize() override {}
};

class ImmediateQueue final : public Queue {
 public:
  void copy(void* to, const void* from, size_t bytes) override {
    if (bytes > 0 && to != from) std::memcpy(to, from, bytes);
  }
  void zero(void* data, size_t bytes) override {
    if (bytes > 0) std::memset(data, 0, bytes);
  }
  void record(Event& /*event*/) override {}
  void wait(Event& /*event*/) override {}
  void synchronize() override {}
};

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }

 private:
  int number_;
};

// Shared memory is a memfd, which has no name in any file system and so cannot outlive its users.
// Another process opens it through /proc.
struct SharedName {
  int64_t process = 0;
  int64_t descriptor = 0;
  uint64_t nonce = 0;  // on another node or in another container, the two above mean something else

  std::string path() const { return fmt::format("/proc/{}/fd/{}", process, descriptor); }
  std::string label() const { return fmt::format("fastnet-{:016x}", nonce); }
};
static_assert(sizeof(SharedName) <= sizeof(MemoryHandle));

[[noreturn]] void fail(const char* verb, size_t bytes) {
  const std::string cause = std::generic_category().message(errno);
  throw Error(
      fmt::format("cannot {} {} bytes ({:.1f} GiB) of host memory: {}; lower --batch-size or "
                  "--resident-mb, or start fewer ranks on this host",
                  verb, bytes, static_cast<double>(bytes) / (1 << 30), cause));
}

// Fresh zeroed pages, or those of `descriptor`.
Buffer map_pages(size_t bytes, int descriptor = -1) {
  const size_t length = std::max<size_t>(bytes, 1);
  const int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* data = mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (data == MAP_FAILED) fail("allocate", bytes);
  madvise(data, length, MADV_HUGEPAGE);  // only a hint: it saves TLB misses where it is allowed
  return {data, bytes, [length](void* pages) { munmap(pages, length); }};
}

// What follows the colon in the first line of a /proc file that starts with `key`.
std::string proc_field(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t value = line.find_first_not_of(" \t:", key.size());
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return {};
}

class HostDevice final : public Device {
 public:
  explicit HostDevice(int threads) : threads_(threads) {}

  bool is_gpu() const override { return false; }

  std::string description() const override {
    const std::string model = proc_field("/proc/cpuinfo", "model name");
    return fmt::format("{}, {} thread{}", model.empty() ? "CPU" : model, threads_,
                       threads_ == 1 ? "" : "s");
  }

  Buffer allocate(size_t bytes) override { return counted(map_pages(bytes), nullptr); }
  Buffer allocate_pinned(size_t bytes) override { return map_pages(bytes); }

  SharedBuffer allocate_shared(size_t bytes) override {
    SharedName name{.process = getpid()};
    if (getrandom(&name.nonce, sizeof(name.nonce), 0) < 0) fail("share", bytes);
    const auto file = std::make_shared<Descriptor>(memfd_create(name.label().c_str(), MFD_CLOEXEC));
    name.descriptor = file->number();
    // Unlike ftruncate(), this reports a shortage now, rather than as a SIGBUS at first use.
    if (file->number() < 0 ||
        fallocate(file->number(), 0, 0, static_cast<off_t>(std::max<size_t>(bytes, 1))) != 0) {
      fail("share", bytes);
    }
    SharedBuffer shared{counted(map_pages(bytes, file->number()), file)};
    std::memcpy(shared.handle.data(), &name, sizeof(name));
    return shared;
  }

  Buffer map(const MemoryHandle& handle, size_t bytes) override {
    SharedName name;
    std::memcpy(static_cast<void*>(&name), handle.data(), sizeof(name));
    std::string target(128, '\0');
    if (readlink(name.path().c_str(), target.data(), target.size()) < 0) fail("map", bytes);
    if (!target.starts_with("/memfd:" + name.label())) {
      throw Error("cannot map shared memory: its owner has freed it, or is not on this node");
    }
    const Descriptor file(open(name.path().c_str(), O_RDWR | O_CLOEXEC));
    struct stat status {};
    if (file.number() < 0 || fstat(file.number(), &status) != 0) fail("map", bytes);
    if (static_cast<size_t>(status.st_size) < bytes) {
      throw Error(fmt::format("cannot map {} bytes of a block of {}", bytes, status.st_size));
    }
    return map_pages(bytes, file.number());
  }

  size_t free_bytes() const override {
    const std::string kib = proc_field("/proc/meminfo", "MemAvailable");
    return kib.empty() ? sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE) : std::stoull(kib) << 10;
  }

  size_t peak_bytes() const override {
    const std::scoped_lock lock(mutex_);
    return peak_bytes_;
  }

  Queue& main_queue() override { return main_queue_; }
  std::unique_ptr<Queue> make_queue() override { return std::make_unique<ImmediateQueue>(); }
  std::unique_ptr<Event> make_event() override { return std::make_unique<ReadyEvent>(); }

 private:
  // The same memory, counted as held, and with `file` open, for as long as it lives.
  Buffer counted(Buffer memory, const std::shared_ptr<Descriptor>& file) {
    const auto owner = std::make_shared<Buffer>(std::move(memory));
    const std::scoped_lock lock(mutex_);
    held_bytes_ += owner->bytes();
    peak_bytes_ = std::max(peak_bytes_, held_bytes_);
    return {owner->data(), owner->bytes(), [this, owner, file](void*) {
              const std::scoped_lock release_lock(mutex_);
              held_bytes_ -= owner->bytes();
            }};
  }

  int threads_;
  ImmediateQueue main_queue_;
  mutable std::mutex mutex_;
  size_t held_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Device> make_device(int threads) { return std::make_unique<HostDevice>(threads); }

}  // namespace fastnet::cpu
