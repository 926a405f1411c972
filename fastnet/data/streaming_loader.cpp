#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "fastnet/core/random.h"
#include "fastnet/data/loaders.h"
#include "fastnet/data/parallel.h"
#include "fastnet/data/stage.h"

namespace fastnet::data {
namespace {

struct Job {
  int64_t epoch = 0;
  std::vector<uint32_t> ids;
  std::vector<Row> rows;
  Stage* stage = nullptr;  // none until one is free
  std::once_flag begun;
  // The loader's mutex guards these.
  size_t claimed = 0;
  size_t loaded = 0;
  bool done = false;
};

class StreamingLoader final : public DataLoader {
 public:
  StreamingLoader(const Split& split, Preprocessing plan, Device& device,
                  const LoaderOptions& options)
      : split_(split),
        plan_(std::move(plan)),
        options_(options),
        main_queue_(device.main_queue()),
        stages_(make_stages(kLookahead + 2, *split.images, plan_, device, options)) {
    for (const auto& stage : stages_) free_.push_back(stage.get());
    for (int i = thread_count(options.threads); i > 0; --i) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  ~StreamingLoader() override {
    threads_.clear();
    try {
      for (const auto& stage : stages_) stage->loaded().synchronize();
    } catch (const Error&) {
      // A device that has failed copies no more.
    }
  }

  void announce(int64_t epoch, std::span<const uint32_t> ids) override {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(make_job(epoch, ids));
    start_jobs();
  }

  Batch fetch(int64_t epoch, std::span<const uint32_t> ids) override {
    const auto began = std::chrono::steady_clock::now();
    std::unique_ptr<Job> job = make_job(epoch, ids);
    if (lent_ != nullptr) main_queue_.record(lent_->consumed());
    {
      std::unique_lock lock(mutex_);
      if (lent_ != nullptr) free_.push_back(std::exchange(lent_, nullptr));
      bring_to_front(std::move(job), lock);
      start_jobs();
      job = finish_front(lock);
      lent_ = job->stage;
    }
    waited_ += std::chrono::steady_clock::now() - began;
    main_queue_.wait(lent_->loaded());

    samples_.clear();
    skipped_.clear();
    for (const Row& row : job->rows) {
      if (row.damage.empty()) {
        samples_.push_back(row.sample);
      } else {
        skipped_.push_back({row.sample.id, row.damage});
      }
    }
    return {lent_->pixels(), lent_->stored(), samples_,
            mix(options_.seed, static_cast<uint64_t>(epoch))};
  }

  std::span<const Skipped> skipped() const override { return skipped_; }
  double waited_seconds() const override { return waited_.count(); }
  bool resident() const override { return false; }
  std::string method() const override { return stages_[0]->method(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  std::unique_ptr<Job> make_job(int64_t epoch, std::span<const uint32_t> ids) const {
    check_request(split_, options_.batch_size, ids);
    auto job = std::make_unique<Job>();
    job->epoch = epoch;
    job->ids.assign(ids.begin(), ids.end());
    job->rows.resize(ids.size());
    job->done = ids.empty();
    return job;
  }

  // Drops the jobs before the announced twin of `job`. One without a twin jumps the queue.
  void bring_to_front(std::unique_ptr<Job> job, Lock& lock) {
    const auto is_twin = [&](const auto& other) {
      return other->epoch == job->epoch && other->ids == job->ids;
    };
    if (std::ranges::none_of(jobs_, is_twin)) {
      jobs_.push_front(std::move(job));
      return;
    }
    while (!is_twin(jobs_.front())) {
      if (jobs_.front()->stage == nullptr) {
        jobs_.pop_front();
      } else {
        free_.push_back(finish_front(lock)->stage);
      }
    }
  }

  std::unique_ptr<Job> finish_front(Lock& lock) {
    job_done_.wait(lock, [&] { return jobs_.front()->done || failure_; });
    if (failure_) std::rethrow_exception(failure_);
    std::unique_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  // Only the first few get stages, which leaves one for a batch that was never announced.
  void start_jobs() {
    for (size_t i = 0; i < std::min(jobs_.size(), stages_.size() - 1) && !free_.empty(); ++i) {
      if (jobs_[i]->stage != nullptr) continue;
      jobs_[i]->stage = free_.front();
      free_.pop_front();
    }
    work_waits_.notify_all();
  }

  Job* job_with_work() const {
    for (const auto& job : jobs_) {
      if (job->stage == nullptr) break;
      if (job->claimed < job->ids.size()) return job.get();
    }
    return nullptr;
  }

  void work(const std::stop_token& stop) {
    constexpr size_t kImagesAtOnce = 4;
    Image scratch;
    try {
      Lock lock(mutex_);
      while (work_waits_.wait(lock, stop, [&] { return job_with_work() != nullptr; }) &&
             !stop.stop_requested()) {
        Job& job = *job_with_work();
        const size_t begin = job.claimed;
        const size_t end = job.claimed = std::min(begin + kImagesAtOnce, job.ids.size());
        lock.unlock();
        std::call_once(job.begun, [&] { job.stage->begin(); });
        for (size_t i = begin; i < end; ++i) load(job, i, scratch);
        lock.lock();
        job.loaded += end - begin;
        if (job.loaded < job.ids.size()) continue;
        lock.unlock();
        job.stage->finish(job.rows, scratch);
        lock.lock();
        job.done = true;
        job_done_.notify_all();
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
      job_done_.notify_all();
    }
  }

  void load(Job& job, size_t index, Image& scratch) const {
    const uint32_t id = job.ids[index];
    Row& row = job.rows[index];
    row.image = split_.image(id);
    row.view = choose_view(plan_, options_, job.epoch, id);
    row.sample = {.id = id,
                  .image = static_cast<uint32_t>(index),
                  .label = split_.label(id),
                  .mirror = row.view.mirror};
    job.stage->load(row, scratch);
  }

  const Split& split_;
  const Preprocessing plan_;
  const LoaderOptions options_;
  Queue& main_queue_;
  std::vector<std::unique_ptr<Stage>> stages_;

  // What the latest fetch() gave out.
  Stage* lent_ = nullptr;
  std::vector<Sample> samples_;
  std::vector<Skipped> skipped_;
  std::chrono::duration<double> waited_{};

  std::mutex mutex_;  // guards all below
  std::condition_variable_any work_waits_;
  std::condition_variable job_done_;
  std::deque<std::unique_ptr<Job>> jobs_;  // in the order that they will be fetched
  std::deque<Stage*> free_;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<DataLoader> make_streaming_loader(const Split& split,
                                                  const Preprocessing& preprocessing,
                                                  Device& device, const LoaderOptions& options) {
  return std::make_unique<StreamingLoader>(split, preprocessing, device, options);
}

}  // namespace fastnet::data
