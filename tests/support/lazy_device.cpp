#include "tests/support/lazy_device.h"

#include <cstring>
#include <stdexcept>

namespace fastnet::test {

class LazyDevice::LazyEvent : public Event {
 public:
  explicit LazyEvent(LazyDevice& device) : device_(device) {}

  bool ready() override {
    const std::scoped_lock lock(device_.mutex_);
    if (!*reached) device_.run_one();
    return *reached;
  }
  void synchronize() override {
    device_.run_until([this] { return *reached; });
  }

  Flag reached = std::make_shared<bool>(true);  // of the latest record

 private:
  LazyDevice& device_;
};

class LazyDevice::LazyQueue : public Queue {
 public:
  explicit LazyQueue(LazyDevice& device) : device_(device), items_(device.queues_.emplace_back()) {}

  void push(Item item) {
    const std::scoped_lock lock(device_.mutex_);
    items_.push_back(std::move(item));
  }
  void copy(void* to, const void* from, size_t bytes) override {
    push({[=] { std::memmove(to, from, bytes); }});
    if (!device_.is_tracked(to) || !device_.is_tracked(from)) synchronize();
  }
  void zero(void* data, size_t bytes) override {
    push({[=] { std::memset(data, 0, bytes); }});
  }
  void record(Event& event) override {
    const Flag reached = std::make_shared<bool>(false);
    dynamic_cast<LazyEvent&>(event).reached = reached;
    push({[reached] { *reached = true; }});
  }
  void wait(Event& event) override {
    push({[] {}, dynamic_cast<LazyEvent&>(event).reached});
  }
  void synchronize() override {
    device_.run_until([this] { return items_.empty(); });
  }

 private:
  LazyDevice& device_;
  Items& items_;
};

LazyDevice::LazyDevice(Device& inner, uint64_t seed)
    : inner_(inner), random_(seed), main_queue_(std::make_unique<LazyQueue>(*this)) {}

void LazyDevice::enqueue(Queue& queue, std::function<void()> work) {
  dynamic_cast<LazyQueue&>(queue).push({std::move(work)});
}

bool LazyDevice::run_one() {
  const std::scoped_lock lock(mutex_);
  std::vector<Items*> runnable;
  for (Items& items : queues_) {
    if (items.empty() || (items.front().needs && !*items.front().needs)) continue;
    runnable.push_back(&items);
  }
  if (runnable.empty()) return false;
  Items& chosen = *runnable[random_.below(runnable.size())];
  const Item item = std::move(chosen.front());
  chosen.pop_front();
  item.work();
  return true;
}

void LazyDevice::run_until(const std::function<bool()>& done) {
  const std::scoped_lock lock(mutex_);
  while (!done()) {
    if (!run_one()) throw std::logic_error("the queues wait for each other");
  }
}

void LazyDevice::drain() {
  while (run_one()) {
  }
}

// As on a GPU, freeing memory waits for all queued work.
Buffer LazyDevice::track(Buffer buffer) {
  const auto owner = std::make_shared<Buffer>(std::move(buffer));
  blocks_[owner->data()] = owner->bytes();
  return {owner->data(), owner->bytes(), [this, owner](void*) {
            drain();
            blocks_.erase(owner->data());
          }};
}

bool LazyDevice::is_tracked(const void* data) const {
  const auto* byte = static_cast<const std::byte*>(data);
  const auto after = blocks_.upper_bound(byte);
  return after != blocks_.begin() && byte < std::prev(after)->first + std::prev(after)->second;
}

SharedBuffer LazyDevice::allocate_shared(size_t bytes) {
  SharedBuffer shared = inner_.allocate_shared(bytes);
  return {track(std::move(shared.buffer)), shared.handle};
}

Buffer LazyDevice::map(const MemoryHandle& handle, size_t bytes) {
  return track(inner_.map(handle, bytes));
}

std::unique_ptr<Queue> LazyDevice::make_queue() { return std::make_unique<LazyQueue>(*this); }

std::unique_ptr<Event> LazyDevice::make_event() { return std::make_unique<LazyEvent>(*this); }

}  // namespace fastnet::test
