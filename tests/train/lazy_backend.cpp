#include "tests/train/lazy_backend.h"

#include <stdexcept>

#include "fastnet/cpu/backend.h"
#include "tests/support/lazy_device.h"

namespace fastnet::test {
namespace {

class LazyExecutor : public Executor {
 public:
  LazyExecutor(LazyDevice& device, std::unique_ptr<Executor> inner, Mode mode,
               const CompileOptions& options, const Hooks& hooks)
      : device_(device),
        inner_(std::move(inner)),
        mode_(mode),
        last_bucket_(std::max(1, static_cast<int>(options.buckets.size())) - 1),
        gradient_(options.gradient),
        hooks_(hooks),
        gradient_ready_(device.make_event()) {}
  ~LazyExecutor() override { device_.drain(); }

  void load(const Batch& batch) override {
    if (hooks_.on_load) hooks_.on_load(mode_, batch);
    if (in_flight_.size() == kMaxStepsInFlight) throw std::logic_error("too many steps in flight");
    const auto samples =
        std::make_shared<std::vector<Sample>>(batch.samples.begin(), batch.samples.end());
    later([this, batch, samples] {
      inner_->load({batch.pixels, batch.stored, *samples, batch.key});
    });
  }

  void run(int bucket) override {
    later([this, bucket] { inner_->run(bucket); });
    if (bucket != last_bucket_) return;
    Step& step = in_flight_.emplace_back(Step{.ended = device_.make_event()});
    later([this, &step] {
      step.report = inner_->collect();
      if (gradient_ != nullptr && hooks_.on_gradient) hooks_.on_gradient(gradient_, step.report);
      squared_norm_ = step.report.squared_norm;
    });
    device_.main_queue().record(*gradient_ready_);
    device_.main_queue().record(*step.ended);
  }

  Event& gradient_ready(int /*bucket*/) override { return *gradient_ready_; }
  const float* squared_norm() const override { return &squared_norm_; }
  bool can_collect() override { return in_flight_.front().ended->ready(); }

  StepReport collect() override {
    in_flight_.front().ended->synchronize();
    if (mode_ == Mode::train && hooks_.on_collect) hooks_.on_collect();
    const StepReport report = in_flight_.front().report;
    in_flight_.pop_front();
    return report;
  }

  std::vector<float> read(Value output) override {
    device_.main_queue().synchronize();
    return inner_->read(output);
  }
  const void* address(Value output) const override { return inner_->address(output); }
  std::vector<TaskProfile> profile() override { return inner_->profile(); }

 private:
  struct Step {
    std::unique_ptr<Event> ended;
    StepReport report;
  };

  void later(std::function<void()> work) { device_.enqueue(device_.main_queue(), std::move(work)); }

  LazyDevice& device_;
  std::unique_ptr<Executor> inner_;
  Mode mode_;
  int last_bucket_;
  void* gradient_;
  const Hooks& hooks_;
  std::unique_ptr<Event> gradient_ready_;
  std::deque<Step> in_flight_;
  float squared_norm_ = 0;
};

class LazyUpdater : public Updater {
 public:
  LazyUpdater(LazyDevice& device, std::unique_ptr<Updater> inner, Queue& at_once)
      : device_(device), inner_(std::move(inner)), at_once_(at_once) {}
  ~LazyUpdater() override { device_.drain(); }

  void apply(const Update& update, Bucket bucket, Queue& queue) override {
    const std::vector coefficients(update.coefficients.begin(), update.coefficients.end());
    device_.enqueue(queue, [this, copy = update, bucket, coefficients]() mutable {
      copy.coefficients = coefficients;
      inner_->apply(copy, bucket, at_once_);
    });
  }
  void publish(const float* weights, void* working, Queue& queue) override {
    device_.enqueue(queue, [=, this] { inner_->publish(weights, working, at_once_); });
  }
  void combine(void* out, DType type, op::Term x, op::Term y, Queue& queue) override {
    device_.enqueue(queue, [=, this] { inner_->combine(out, type, x, y, at_once_); });
  }
  void squared_norm(const float* x, float* out, Queue& queue) override {
    device_.enqueue(queue, [=, this] { inner_->squared_norm(x, out, at_once_); });
  }

 private:
  LazyDevice& device_;
  std::unique_ptr<Updater> inner_;
  Queue& at_once_;
};

class LazyBackend : public Backend {
 public:
  LazyBackend(uint64_t seed, Hooks hooks)
      : device_(inner_->device(), seed), hooks_(std::move(hooks)) {}
  ~LazyBackend() override {
    if (hooks_.on_exit) hooks_.on_exit();
  }

  Device& device() override { return device_; }
  bool supports(Precision precision) const override { return inner_->supports(precision); }
  std::string libraries() const override { return inner_->libraries(); }

  std::unique_ptr<Executor> compile(const Program& program,
                                    const CompileOptions& options) override {
    return std::make_unique<LazyExecutor>(device_, inner_->compile(program, options), program.mode,
                                          options, hooks_);
  }
  std::unique_ptr<Updater> make_updater(const ParamLayout& params, Precision precision) override {
    return std::make_unique<LazyUpdater>(device_, inner_->make_updater(params, precision),
                                         inner_->device().main_queue());
  }

 private:
  std::unique_ptr<Backend> inner_ = cpu::make_backend(1);
  LazyDevice device_;
  Hooks hooks_;
};

}  // namespace

std::unique_ptr<Backend> make_lazy_backend(uint64_t seed, Hooks hooks) {
  return std::make_unique<LazyBackend>(seed, std::move(hooks));
}

}  // namespace fastnet::test
