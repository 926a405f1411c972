#include "fastnet/cpu/executor.h"

#include <array>
#include <chrono>
#include <cstring>
#include <deque>
#include <numeric>

#include "fastnet/core/error.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/tasks.h"
#include "fastnet/cpu/threads.h"
#include "fastnet/graph/fill_target.h"
#include "fastnet/graph/passes/memory_plan.h"

namespace fastnet::cpu {
namespace {

// `count` is a multiple of ParamLayout::kAlignment.
double sum_of_squares(const float* x, int64_t count) {
  constexpr int kWidth = 4 * kLanes;
  std::array<double, kWidth> sums{};
  vectorised([=, &sums](auto /*lanes*/) {
    for (const float* block = x; block < x + count; block += ParamLayout::kAlignment) {
      for_each_lane(kWidth, [&](int64_t lane) {
        float sum = 0;
#pragma GCC unroll 4
        for (int i = 0; i < ParamLayout::kAlignment; i += kWidth)
          sum += block[i + lane] * block[i + lane];
        sums[lane] += sum;
      });
    }
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

float squared_norm_of(const float* gradient, const ParamLayout& params) {
  constexpr int64_t kBlock = ParamLayout::kAlignment;
  std::vector<double> sums(thread_count());
  parallel_for(params.trained_size() / kBlock, [&](Share share) {
    sums[share.part] =
        sum_of_squares(gradient + share.begin * kBlock, (share.end - share.begin) * kBlock);
  });
  // Observed state adds nothing to the norm, unless it is not finite.
  for (int64_t i = params.trained_size(); i < params.size(); ++i) sums[0] += 0 * gradient[i];
  return static_cast<float>(std::accumulate(sums.begin(), sums.end(), 0.0));
}

class HostExecutor final : public Executor {
 public:
  HostExecutor(Device& device, int threads, const Program& program, const CompileOptions& options)
      : threads_(threads),
        gradient_(program.mode == Mode::train ? static_cast<float*>(options.gradient) : nullptr),
        context_{
            .program = program, .passes = options.passes, .normalization = options.normalization},
        ready_(device.make_event()) {
    const ThreadScope scope(threads_);
    context_.norms = fuse_norms(context_.program, options.passes);
    tasks_ = make_tasks(context_);
    context_.batch.samples.resize(program.batch_size);
    place_params(options);
    place_arena(device, options.passes.reuse_memory);
    for (const Task& task : tasks_) jobs_.push_back(make_job(task, context_));
    context_.workspace = device.allocate(context_.workspace_bytes);
    divide_into_parts(options.buckets);
    if (gradient_ != nullptr) std::fill_n(gradient_, program.params.size(), 0.0F);
  }

  void load(const Batch& batch) override {
    LoadedBatch& loaded = context_.batch;
    if (batch.samples.size() > loaded.samples.size()) throw Error("the batch is too large");
    loaded.info = {batch.key, static_cast<int32_t>(batch.samples.size()), batch.mixed_in};
    loaded.stored = batch.stored;
    std::fill(std::ranges::copy(batch.samples, loaded.samples.begin()).out, loaded.samples.end(),
              Sample{});
    load_targets(batch);
    const int64_t bytes = batch.stored.size();
    loaded.pixels.resize(loaded.samples.size() * bytes);
    for (int n = 0; n < loaded.info.count; ++n) {
      std::memcpy(&loaded.pixels[n * bytes], batch.pixels + batch.samples[n].image * bytes, bytes);
    }
  }

  void run(int bucket) override {
    const ThreadScope scope(threads_);
    const size_t end = part_starts_.at(bucket + 1);
    for (size_t task = part_starts_[bucket]; task < end; ++task) jobs_[task]();
    if (bucket + 2 == std::ssize(part_starts_)) reports_.push_back(report());
  }

  Event& gradient_ready(int /*bucket*/) override { return *ready_; }
  const float* squared_norm() const override { return &squared_norm_; }
  bool can_collect() override { return !reports_.empty(); }

  StepReport collect() override {
    if (reports_.empty()) throw Error("no step has been run that could be collected");
    const StepReport oldest = reports_.front();
    reports_.pop_front();
    return oldest;
  }

  std::vector<float> read(Value output) override {
    if (!context_.program.is_result(output)) throw Error("that tensor is not an output");
    const Tensor& tensor = context_.program[output];
    const auto all = [&]<class T>(T /*type*/) {
      const auto* data = static_cast<const T*>(context_.addresses[output.id]);
      return std::vector<float>(data, data + tensor.size());
    };
    if (tensor.element == Tensor::Element::byte) return all(uint8_t{});
    return tensor.element == Tensor::Element::integer ? all(int32_t{}) : all(float{});
  }

  const void* address(Value output) const override { return context_.addresses[output.id]; }

  // Tasks are timed in running order, since each may overwrite what an earlier one read.
  std::vector<TaskProfile> profile() override {
    using Clock = std::chrono::steady_clock;
    constexpr int kRounds = 5;
    const ThreadScope scope(threads_);
    std::vector<TaskProfile> profiles(tasks_.size());
    std::ranges::transform(tasks_, profiles.begin(), [this](const Task& t) { return describe(t); });
    for (int round = 0; round < kRounds; ++round) {
      for (size_t task = 0; task < jobs_.size(); ++task) {
        const auto start = Clock::now();
        jobs_[task]();
        const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
        if (round == 0 || seconds < profiles[task].seconds) profiles[task].seconds = seconds;
      }
    }
    return profiles;
  }

 private:
  const ParamInfo& param_of(const Tensor& tensor) const {
    return context_.program.params.params()[tensor.param];
  }

  void load_targets(const Batch& batch) {
    for (const Op& each : context_.program.ops) {
      const auto* target = each.as<op::Target>();
      if (target == nullptr) continue;
      const Tensor& tensor = context_.program[each.outputs[0]];
      std::vector<float>& rows = context_.batch.targets[each.outputs[0].id];
      rows.resize(tensor.size());
      op::fill_target(*target, batch, tensor.shape, rows);
    }
  }

  void place_params(const CompileOptions& options) {
    // No op writes to the weights.
    auto* weights = static_cast<float*>(const_cast<void*>(options.weights));
    for (const Tensor& tensor : context_.program.tensors) {
      float* flat = tensor.home == Tensor::Home::weights ? weights : gradient_;
      const bool in_arena = tensor.home == Tensor::Home::arena;
      context_.addresses.push_back(in_arena ? nullptr : flat + param_of(tensor).offset);
    }
  }

  void place_arena(Device& device, bool reuse) {
    const Program& program = context_.program;
    const auto end = static_cast<int>(tasks_.size());
    std::vector<Lifetime> lives(program.tensors.size());
    std::vector<int> blocks(lives.size());  // by tensor: itself, or the one that it overwrites
    std::iota(blocks.begin(), blocks.end(), 0);
    for (int task = 0; task < end; ++task) {
      const auto keep = [&](Value x, int until) {
        lives[blocks[x.id]].last = std::max(lives[blocks[x.id]].last, until);
      };
      for (const Value x : tasks_[task].reads) keep(x, task);
      for (const Value y : tasks_[task].writes) {
        if (program[y].home != Tensor::Home::arena) continue;
        if (reuse && context_.norms.overwrites.contains(y.id)) {
          blocks[y.id] = blocks[context_.norms.overwrites.at(y.id).id];
        } else {
          lives[y.id] = {program[y].bytes(DType::f32), task, task};
        }
        if (program.is_result(y)) keep(y, end);
      }
    }
    const MemoryPlan plan = plan_memory(lives, reuse);
    arena_ = device.allocate(plan.bytes);
    for (size_t id = 0; id < lives.size(); ++id) {
      const int block = blocks[id];
      if (lives[block].bytes > 0) context_.addresses[id] = arena_.data() + plan.offsets[block];
    }
  }

  void divide_into_parts(const std::vector<Bucket>& buckets) {
    const Program& program = context_.program;
    size_t task = 0;
    for (size_t b = 0; b + 1 < buckets.size(); ++b) {
      const auto too_early = [&](Value value) {
        const Tensor& tensor = program[value];
        return tensor.home == Tensor::Home::gradient ||
               (tensor.home == Tensor::Home::weights && param_of(tensor).offset >= buckets[b].end);
      };
      while (task < tasks_.size() && std::ranges::none_of(tasks_[task].reads, too_early) &&
             std::ranges::none_of(tasks_[task].writes, too_early)) {
        ++task;
      }
      part_starts_.push_back(task);
    }
    part_starts_.push_back(tasks_.size());
  }

  StepReport report() {
    const Program& program = context_.program;
    if (gradient_ != nullptr) squared_norm_ = squared_norm_of(gradient_, program.params);
    StepReport result{.squared_norm = squared_norm_};
    for (size_t c = 0; c < program.costs.size(); ++c) {
      const auto* scores =
          static_cast<const Score*>(context_.addresses[program.costs[c].scores.id]);
      Score& sum = result.scores[c];
      for (const Score& score : std::span(scores, context_.batch.info.count)) {
        sum.loss += score.loss;
        sum.errors += score.errors;
        sum.top5_errors += score.top5_errors;
        sum.topk_errors += score.topk_errors;
      }
    }
    return result;
  }

  TaskProfile describe(const Task& task) const {
    TaskProfile profile{.name = task.name()};
    for (const Op& op : task.ops) profile.flops += context_.program.flops(op);
    for (const auto* values : {&task.reads, &task.writes}) {
      for (const Value value : *values) {
        profile.bytes += static_cast<double>(context_.program[value].bytes(DType::f32));
      }
    }
    return profile;
  }

  int threads_;
  float* gradient_;
  Context context_;
  std::vector<Task> tasks_;
  std::vector<Job> jobs_;               // one per task
  std::vector<size_t> part_starts_{0};  // the first task of each part, and then the end
  Buffer arena_;
  std::unique_ptr<Event> ready_;
  float squared_norm_ = 0;
  std::deque<StepReport> reports_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(Device& device, int threads, const Program& program,
                                        const CompileOptions& options) {
  return std::make_unique<HostExecutor>(device, threads, program, options);
}

}  // namespace fastnet::cpu
