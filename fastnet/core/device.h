#pragma once

// The little that code outside a back end may do with a device: hold memory, copy it, and wait.
// The CPU is a device too, whose queues do their work before they return.

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace fastnet {

// Owns a block of memory. It must not outlive its Device.
class Buffer {
 public:
  Buffer() = default;
  Buffer(void* data, size_t bytes, std::function<void(void*)> release)
      : data_(data, std::move(release)), bytes_(bytes) {}

  std::byte* data() const { return as<std::byte>(); }
  size_t bytes() const { return data_ ? bytes_ : 0; }
  template <class T>
  T* as() const {
    return static_cast<T*>(data_.get());
  }

 private:
  std::unique_ptr<void, std::function<void(void*)>> data_;
  size_t bytes_ = 0;
};

// A point in a queue's work. One that was never recorded is ready.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool ready() = 0;
  virtual void synchronize() = 0;  // blocks until ready
};

// Runs work in order. Only synchronize() is sure to block.
class Queue {
 public:
  virtual ~Queue() = default;
  // Either side may be host or device memory. Host memory that is not pinned may be reused as
  // soon as the call returns, at the price of blocking.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void zero(void* data, size_t bytes) = 0;
  virtual void record(Event& event) = 0;
  virtual void wait(Event& event) = 0;  // later work starts after the event's latest record
  virtual void synchronize() = 0;
};

// Names shared memory to another process of the same node. Plain bytes, fit to be sent.
using MemoryHandle = std::array<std::byte, 64>;

struct SharedBuffer {
  Buffer buffer;
  MemoryHandle handle{};
};

// Any thread may use a Device. A failed allocation throws an Error that states the size.
class Device {
 public:
  virtual ~Device() = default;

  virtual bool is_gpu() const = 0;
  virtual std::string description() const = 0;

  // Each is zeroed and aligned to 512 bytes.
  virtual Buffer allocate(size_t bytes) = 0;
  virtual Buffer allocate_pinned(size_t bytes) = 0;  // host memory that copies do not block on
  virtual SharedBuffer allocate_shared(size_t bytes) = 0;
  // Opens another process's allocate_shared(). Throws if this device cannot reach it.
  virtual Buffer map(const MemoryHandle& handle, size_t bytes) = 0;

  virtual size_t free_bytes() const = 0;
  virtual size_t peak_bytes() const = 0;  // the most that allocate() and allocate_shared() held

  virtual Queue& main_queue() = 0;                  // where executors run
  virtual std::unique_ptr<Queue> make_queue() = 0;  // runs beside it, at a lower priority
  virtual std::unique_ptr<Event> make_event() = 0;
};

}  // namespace fastnet
