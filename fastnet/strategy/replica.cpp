#include "fastnet/strategy/replica.h"

#include <algorithm>
#include <cmath>

#include "fastnet/dist/waiting.h"

namespace fastnet::training {

Replica::Replica(const JobSpec& spec, Backend& backend, CompileOptions compile,
                 optim::Optimizer& optimizer, int bucket_count, int threads,
                 const MakeAllReduce& make_all_reduce)
    : optimizer_(optimizer),
      order_(spec.order()),
      planned_steps_(spec.planned_steps()),
      device_(backend.device()),
      buckets_(optimizer.params().buckets(bucket_count)),
      gradient_(device_.allocate(optimizer.params().bytes(storage_type(compile.precision)))),
      working_(optimizer.weights()),
      side_queue_(device_.make_queue()) {
  if (storage_type(compile.precision) != DType::f32) {
    working_buffer_ = device_.allocate(gradient_.bytes());
    working_ = working_buffer_.data();
  }
  optimizer.publish(working_, device_.main_queue());
  optimizer.mark_seen(0, device_.main_queue());

  compile.buckets = buckets_;
  compile.weights = working_;
  compile.gradient = gradient_.data();
  forward_backward_ = std::make_unique<ForwardBackward>(spec, spec.training_program(compile.passes),
                                                        backend, compile, threads);
  for (int b = 0; b < buckets(); ++b) updated_.push_back(device_.make_event());
  if (make_all_reduce) all_reduce_ = make_all_reduce(gradient_.data());
}

bool Replica::can_launch() const {
  if (in_flight_.empty()) return true;
  // Relative clipping needs each norm on the host before the next update is queued.
  const bool run_ahead = device_.is_gpu() && optimizer_.policy().clip_ratio == 0;
  return run_ahead && !in_flight_.back().joins_round && in_flight_.back().update_queued &&
         in_flight() < Executor::kMaxStepsInFlight;
}

void Replica::launch(const dist::Assignment& assignment) {
  Executor& executor = forward_backward_->executor();
  forward_backward_->fetch(assignment);
  forward_backward_->load();
  for (int b = 0; b < buckets(); ++b) {
    if (b > 0) device_.main_queue().wait(*updated_[b]);
    executor.run(b);
  }

  // A gradient joins a round only once the host knows that it is finite.
  const bool joins_round =
      optimizer_.policy().accumulate > 1 || optimizer_.history().round.steps > 0;
  Step& step =
      in_flight_.emplace_back(Step{assignment.step, order_.size(assignment.batch), joins_round});
  if (!all_reduce_) {
    if (!joins_round) queue_update(step, executor.squared_norm());
    return;
  }
  for (int b = buckets(); b-- > 0;) {
    all_reduce_->add(buckets_[b], forward_backward_->share(), executor.gradient_ready(b));
  }
  const float* norm = all_reduce_->join(device_.main_queue());
  if (norm != nullptr && !joins_round) queue_update(step, norm);
}

void Replica::poll() {
  for (Step& step : in_flight_) {
    if (!all_reduce_ || step.squared_norm) continue;
    step.squared_norm = all_reduce_->poll();
    if (!step.squared_norm) return;
    if (!step.update_queued) step.joins_round ? add_to_round(step) : queue_update(step, nullptr);
  }
}

bool Replica::transferring() const {
  return !in_flight_.empty() && !in_flight_.back().update_queued && in_flight_.back().own;
}

std::optional<cluster::StepStats> Replica::take_own_stats() {
  const auto computing = std::ranges::find_if(in_flight_, [](const Step& s) { return !s.own; });
  if (computing == in_flight_.end() || !forward_backward_->executor().can_collect()) return {};
  return computing->own = forward_backward_->collect();
}

bool Replica::can_collect() const {
  return !in_flight_.empty() && in_flight_.front().squared_norm && in_flight_.front().own;
}

cluster::StepStats Replica::collect() {
  Step& step = in_flight_.front();
  cluster::StepStats stats = step.own ? std::move(*step.own) : forward_backward_->collect();
  stats.report.squared_norm = step.squared_norm.value_or(stats.report.squared_norm);
  step.squared_norm = stats.report.squared_norm;
  if (!step.joins_round) optimizer_.observe(*step.squared_norm);
  if (!step.update_queued) add_to_round(step);
  in_flight_.pop_front();
  return stats;
}

std::vector<cluster::StepStats> Replica::cancel() {
  if (all_reduce_) all_reduce_->cancel();
  synchronize();
  std::vector<cluster::StepStats> updated;
  while (!in_flight_.empty() && in_flight_.front().update_queued) {
    std::optional<float>& norm = in_flight_.front().squared_norm;
    if (all_reduce_ && !norm) norm = all_reduce_->poll();
    if (all_reduce_ && (!norm || *norm == AllReduce::kCancelled)) break;
    updated.push_back(collect());
  }
  in_flight_.clear();
  return updated;
}

void Replica::synchronize() {
  device_.main_queue().synchronize();
  side_queue_->synchronize();
}

Update Replica::begin_update(int64_t step) {
  Update update = optimizer_.begin_update(0, step);
  update.gradient = gradient_.data();
  update.working = working_buffer_.data();
  return update;
}

// The next step can start once the first bucket is done. The others follow beside it.
void Replica::queue_update(Step& step, const float* device_squared_norm) {
  step.update_queued = true;
  Update update = begin_update(step.number);
  update.squared_norm = device_squared_norm;
  update.known_squared_norm = step.squared_norm.value_or(0);
  optimizer_.apply(update, buckets_[0], device_.main_queue());
  if (buckets() == 1) return;
  device_.main_queue().record(*updated_[0]);
  side_queue_->wait(*updated_[0]);
  for (int b = 1; b < buckets(); ++b) {
    optimizer_.apply(update, buckets_[b], *side_queue_);
    side_queue_->record(*updated_[b]);
  }
}

void Replica::add_to_round(Step& step) {
  step.update_queued = true;
  Queue& queue = device_.main_queue();
  const int64_t samples = std::isfinite(*step.squared_norm) ? step.samples : 0;
  optimizer_.accumulate(gradient_.data(), static_cast<float>(samples), {1, samples}, queue);
  const int64_t steps = step.number + 1;
  if (optimizer_.history().round.steps < optimizer_.policy().accumulate && steps < planned_steps_)
    return;
  optimizer_.end_round(0, steps, optimizer_.clips() ? optimizer_.round_squared_norm(queue) : 0,
                       queue);
  optimizer_.publish(working_, queue);
  optimizer_.mark_seen(0, queue);
}

std::vector<TaskProfile> Replica::profile(int64_t step) {
  constexpr int kRepeats = 10;
  const Update update = begin_update(step);
  const double start = dist::now_seconds();
  for (int i = 0; i < kRepeats; ++i) {
    optimizer_.apply(update, optimizer_.params().whole(), device_.main_queue());
  }
  device_.main_queue().synchronize();
  const double seconds = (dist::now_seconds() - start) / kRepeats;

  // Each of the optimizer's buffers is read and written.
  const size_t buffers = update.seen != nullptr ? 4 : 2;
  const size_t bytes = 2 * buffers * optimizer_.params().bytes(DType::f32) + gradient_.bytes() +
                       working_buffer_.bytes();
  std::vector<TaskProfile> tasks = forward_backward_->executor().profile();
  tasks.push_back({.name = "update", .seconds = seconds, .bytes = static_cast<double>(bytes)});
  return tasks;
}

}  // namespace fastnet::training
