// One rank as both master and worker. The host queues a few steps ahead of the device, and each
// update reads its gradient's norm on the device, so nothing waits for a result.

#include "fastnet/dist/waiting.h"
#include "fastnet/train/loop.h"
#include "fastnet/train/replica.h"

namespace fastnet {
namespace {

class LoneLoop : public Loop {
 public:
  explicit LoneLoop(const LoopSetup& setup);

  void advance() override;
  void settle() override;
  const dist::Server& server() const override { return server_; }
  LoopFacts facts() const override { return {.buckets = bucket_count()}; }
  const void* test_weights() override { return replica_.working; }
  std::vector<TaskProfile> profile() override;

 private:
  int bucket_count() const { return static_cast<int>(replica_.buckets.size()); }

  void queue_update();
  void collect();

  LoopSetup setup_;
  optim::Optimizer& optimizer_;
  Device& device_;
  dist::Server server_;
  dist::Actions actions_;
  Replica replica_;
  Stepper& stepper_;
  std::unique_ptr<Queue> side_queue_;
  std::vector<std::unique_ptr<Event>> updated_;  // one for each bucket
};

LoneLoop::LoneLoop(const LoopSetup& setup)
    : setup_(setup),
      optimizer_(setup.parameters.optimizer()),
      device_(setup.crew.backend().device()),
      server_(setup.make_server()),
      actions_(server_.on_ready(0)),
      replica_(setup.plan, setup.crew.backend(), setup.compile, optimizer_,
               fastnet::bucket_count(setup.plan, setup.compile.precision, setup.crew.ranks(), {}),
               setup.crew.threads_for(0)),
      stepper_(*replica_.stepper),
      side_queue_(device_.make_queue()) {
  for (int b = 0; b < bucket_count(); ++b) updated_.push_back(device_.make_event());
}

void LoneLoop::advance() {
  const dist::Deal* deal = last_deal(actions_);
  if (deal == nullptr) return;
  stepper_.fetch(*deal);
  stepper_.load();
  for (int b = 0; b < bucket_count(); ++b) {
    if (b > 0) device_.main_queue().wait(*updated_[b]);
    stepper_.executor().run(b);
  }
  queue_update();
  actions_ = server_.on_gradient(0);

  // Relative clipping needs each norm on the host before the next update is queued.
  const bool run_ahead = device_.is_gpu() && optimizer_.policy().clip_ratio == 0;
  const int allowed = run_ahead ? Executor::kMaxStepsInFlight - 1 : 0;
  while (stepper_.in_flight() > allowed) collect();
}

// The next step can start once the first bucket is done. The others follow beside it.
void LoneLoop::queue_update() {
  Update update = replica_.begin_update(optimizer_, server_.step());
  update.squared_norm = stepper_.executor().squared_norm();
  optimizer_.apply(update, replica_.buckets[0], device_.main_queue());
  if (bucket_count() == 1) return;
  device_.main_queue().record(*updated_[0]);
  side_queue_->wait(*updated_[0]);
  for (int b = 1; b < bucket_count(); ++b) {
    optimizer_.apply(update, replica_.buckets[b], *side_queue_);
    side_queue_->record(*updated_[b]);
  }
}

void LoneLoop::collect() {
  const int64_t step = server_.step() - stepper_.in_flight() + 1;
  const StepResult result{.step = step, .trailer = stepper_.collect()};
  optimizer_.observe(result.trailer.report.squared_norm);
  setup_.report(result);
}

void LoneLoop::settle() {
  while (stepper_.in_flight() > 0) collect();
  device_.main_queue().synchronize();
  side_queue_->synchronize();
}

std::vector<TaskProfile> LoneLoop::profile() {
  constexpr int kRepeats = 10;
  settle();
  const Update update = replica_.begin_update(optimizer_, server_.step());
  const double start = dist::now_seconds();
  for (int i = 0; i < kRepeats; ++i) {
    optimizer_.apply(update, optimizer_.params().whole(), device_.main_queue());
  }
  device_.main_queue().synchronize();
  const double seconds = (dist::now_seconds() - start) / kRepeats;

  // Each of the master's buffers is read and written.
  const size_t buffers = update.seen != nullptr ? 4 : 2;
  const size_t bytes = 2 * buffers * optimizer_.params().bytes(DType::f32) +
                       replica_.gradient.bytes() + replica_.working_copy.bytes();
  std::vector<TaskProfile> tasks = stepper_.executor().profile();
  tasks.push_back({.name = "update", .seconds = seconds, .bytes = static_cast<double>(bytes)});
  return tasks;
}

}  // namespace

std::unique_ptr<Loop> make_lone_loop(const LoopSetup& setup) {
  return std::make_unique<LoneLoop>(setup);
}

}  // namespace fastnet
