#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "fastnet/core/device.h"
#include "fastnet/core/random.h"

namespace fastnet::test {

// Wraps a device whose queues work at once, and puts their work off for as long as a GPU may: until
// something waits for it. Memory that is reused too early then shows as wrong bytes.
class LazyDevice : public Device {
 public:
  LazyDevice(Device& inner, uint64_t seed);

  // `queue` must be one of this device's.
  void enqueue(Queue& queue, std::function<void()> work);
  void drain();

  bool is_gpu() const override { return true; }
  std::string description() const override { return "a lazy device"; }
  Buffer allocate(size_t bytes) override { return track(inner_.allocate(bytes)); }
  Buffer allocate_pinned(size_t bytes) override { return track(inner_.allocate_pinned(bytes)); }
  SharedBuffer allocate_shared(size_t bytes) override;
  Buffer map(const MemoryHandle& handle, size_t bytes) override;
  size_t free_bytes() const override { return inner_.free_bytes(); }
  size_t peak_bytes() const override { return inner_.peak_bytes(); }
  Queue& main_queue() override { return *main_queue_; }
  std::unique_ptr<Queue> make_queue() override;
  std::unique_ptr<Event> make_event() override;

 private:
  class LazyQueue;
  class LazyEvent;
  using Flag = std::shared_ptr<bool>;
  struct Item {
    std::function<void()> work;
    Flag needs;
  };
  using Items = std::deque<Item>;

  bool run_one();
  void run_until(const std::function<bool()>& done);
  Buffer track(Buffer buffer);
  bool is_tracked(const void* data) const;

  Device& inner_;
  Random random_;
  std::recursive_mutex mutex_;
  std::deque<Items> queues_;
  std::map<const std::byte*, size_t> blocks_;
  std::unique_ptr<Queue> main_queue_;
};

}  // namespace fastnet::test
