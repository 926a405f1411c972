#include "tests/data/lazy_device.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>

#include "fastnet/core/device_readers.h"
#include "fastnet/core/file.h"
#include "fastnet/cpu/device.h"
#include "fastnet/data/decode/decode.h"
#include "fastnet/data/resample.h"

namespace fastnet::test {
namespace {

class LazyQueue;

// Stands for the first `count` pieces of work of a queue.
struct LazyEvent final : Event {
  LazyQueue* queue = nullptr;
  size_t count = 0;

  bool ready() override;
  void synchronize() override;
};

class LazyQueue final : public Queue {
 public:
  explicit LazyQueue(std::recursive_mutex& mutex) : mutex_(mutex) {}

  void copy(void* to, const void* from, size_t bytes) override {
    add([=] { std::memcpy(to, from, bytes); });
  }
  void zero(void* data, size_t bytes) override {
    add([=] { std::memset(data, 0, bytes); });
  }
  void record(Event& event) override {
    const std::lock_guard lock(mutex_);
    static_cast<LazyEvent&>(event).queue = this;
    static_cast<LazyEvent&>(event).count = done_ + work_.size();
  }
  void wait(Event& event) override {
    add([as_recorded = static_cast<LazyEvent&>(event)]() mutable { as_recorded.synchronize(); });
  }
  void synchronize() override { run_until(SIZE_MAX); }

  bool has_done(size_t count) {
    const std::lock_guard lock(mutex_);
    return done_ >= count;
  }
  void run_until(size_t count) {
    const std::lock_guard lock(mutex_);
    for (; done_ < count && !work_.empty(); ++done_) {
      work_.front()();
      work_.pop_front();
    }
  }

  void add(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    work_.push_back(std::move(work));
  }

 private:
  std::recursive_mutex& mutex_;
  std::deque<std::function<void()>> work_;
  size_t done_ = 0;
};

bool LazyEvent::ready() { return queue == nullptr || queue->has_done(count); }

void LazyEvent::synchronize() {
  if (queue != nullptr) queue->run_until(count);
}

class LazyDecoder final : public JpegDecoder {
  bool decode(std::span<const JpegTask> tasks, Shape shape, Queue& queue) override {
    const auto refused = [](const JpegTask& task) {
      return task.file.find("refuse") != std::string_view::npos;
    };
    if (std::ranges::any_of(tasks, refused)) return false;
    for (const JpegTask& task : tasks) {
      static_cast<LazyQueue&>(queue).add([=] {
        data::Image image;
        data::decode_image(task.file, "file", data::kFullSize, image);
        data::resample(image.view(), task.cut, shape, task.out);
      });
    }
    return true;
  }
};

class PlainDirectFile final : public DirectFile {
 public:
  explicit PlainDirectFile(const std::string& path) : file_(path, File::Mode::read) {}
  void read(void* memory, uint64_t offset, size_t bytes) override {
    file_.read_at(offset, memory, bytes);
  }

 private:
  File file_;
};

class LazyDevice final : public Device, public DeviceReaders {
 public:
  bool is_gpu() const override { return true; }
  std::string description() const override { return "a lazy device"; }
  Buffer allocate(size_t bytes) override { return host_->allocate(bytes); }
  Buffer allocate_pinned(size_t bytes) override { return host_->allocate_pinned(bytes); }
  SharedBuffer allocate_shared(size_t bytes) override { return host_->allocate_shared(bytes); }
  Buffer map(const MemoryHandle& handle, size_t bytes) override {
    return host_->map(handle, bytes);
  }
  size_t free_bytes() const override { return host_->free_bytes(); }
  size_t peak_bytes() const override { return host_->peak_bytes(); }
  Queue& main_queue() override { return main_queue_; }
  std::unique_ptr<Queue> make_queue() override { return std::make_unique<LazyQueue>(mutex_); }
  std::unique_ptr<Event> make_event() override { return std::make_unique<LazyEvent>(); }
  std::unique_ptr<JpegDecoder> make_jpeg_decoder(bool /*even_if_slow*/) override {
    return std::make_unique<LazyDecoder>();
  }
  std::unique_ptr<DirectFile> open_direct(const std::string& path, bool /*even_if_slow*/) override {
    return std::make_unique<PlainDirectFile>(path);
  }

 private:
  std::unique_ptr<Device> host_ = cpu::make_device(1);
  std::recursive_mutex mutex_;
  LazyQueue main_queue_{mutex_};
};

}  // namespace

std::unique_ptr<Device> make_lazy_device() { return std::make_unique<LazyDevice>(); }

}  // namespace fastnet::test
