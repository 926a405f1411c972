#include "fastnet/cuda/compiler/executor.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "fastnet/core/bfloat16.h"
#include "fastnet/core/error.h"
#include "fastnet/cuda/compiler/buckets.h"
#include "fastnet/cuda/compiler/buffers.h"
#include "fastnet/cuda/compiler/streams.h"
#include "fastnet/cuda/kernels/fill.h"

namespace fastnet::cuda {
namespace {

class GpuExecutor final : public Executor {
 public:
  GpuExecutor(GpuDevice& device, Libraries& libraries, const Program& program,
              CompileOptions options)
      : queue_(device.main_queue()),
        options_(std::move(options)),
        lowering_{device, libraries, options_, program},
        streams_(device),
        input_(device.allocate(sizeof(StepInput))),
        samples_(device.allocate(program.batch_size * sizeof(Sample))),
        reports_(device.allocate_pinned(kMaxStepsInFlight * sizeof(StepReport))) {
    const NvtxRange range("compile");
    if (options_.buckets.empty()) options_.buckets = {program.params.whole()};
    for (size_t i = 0; i < options_.buckets.size(); ++i) ready_.emplace_back(device.index());
    for (int i = 0; i < kMaxStepsInFlight; ++i) ended_.emplace_back(device.index());

    squared_norm_ = lower(lowering_);
    if (!options_.passes.side_streams) {
      for (Launch& launch : lowering_.launches) launch.lane = Lane::main;
    }
    placement_ = place_tensors(lowering_);
    for (std::vector<Launch>& part : split_by_bucket(lowering_, ready_)) {
      parts_.emplace_back(std::move(part), lowering_, placement_.addresses);
    }
    rehearse();
    if (options_.passes.capture) capture_parts();
  }

  ~GpuExecutor() override { cudaStreamSynchronize(streams_[Lane::main]); }

  void load(const Batch& batch) override {
    const NvtxRange range("load");
    if (loaded_ - collected_ == kMaxStepsInFlight)
      throw Error("too many steps are in flight; collect one first");
    if (std::ssize(batch.samples) > lowering_.program.batch_size)
      throw Error("the batch is larger than the program's");
    set_input(batch, loaded_++);
    batch_ = batch;
    for (const Launch& launch : lowering_.launches) {
      if (launch.reads_pixels) launch.run(context());
    }
    batch_ = {.pixels = batch.pixels, .stored = batch.stored};  // the rest is the caller's again
    check(cudaGetLastError(), "loading a batch");
  }

  void run(int bucket) override {
    const NvtxRange range("step");
    cudaStream_t stream = queue_.stream();
    if (!options_.passes.capture) {
      parts_[bucket].enqueue(streams_, context());
    } else if (graphs_[bucket]) {
      FASTNET_CUDA(cudaGraphLaunch(graphs_[bucket].get(), stream));
    }
    if (bucket + 1 == std::ssize(parts_)) queue_.record(ended(loaded_ - 1));
  }

  Event& gradient_ready(int bucket) override {
    return bucket == 0 ? ended(loaded_ + kMaxStepsInFlight - 1) : ready_[bucket];
  }
  const float* squared_norm() const override { return squared_norm_; }

  bool can_collect() override { return collected_ < loaded_ && ended(collected_).ready(); }

  StepReport collect() override {
    if (collected_ == loaded_) throw Error("no step is in flight");
    ended(collected_).synchronize();
    return *report(collected_++);
  }

  std::vector<float> read(Value output) override {
    std::vector<float> values(lowering_.program[output].size());
    if (lowering_.type(output) == DType::f32) {
      download(output, values.data());
      return values;
    }
    std::vector<uint16_t> halves(values.size());
    download(output, halves.data());
    std::ranges::transform(halves, values.begin(), bfloat16::to_float);
    return values;
  }

  const void* address(Value output) const override { return placement_.addresses[output.id]; }

  std::vector<TaskProfile> profile() override {
    std::vector<TaskProfile> rows;
    for (const Launch& launch : lowering_.launches) {
      TaskProfile row{launch.name, time_on_gpu(queue_.stream(), [&] { launch.run(context()); }),
                      launch.flops};
      for (const auto* values : {&launch.reads, &launch.writes}) {
        for (const Value value : *values) row.bytes += static_cast<double>(lowering_.bytes(value));
      }
      rows.push_back(row);
    }
    return rows;
  }

 private:
  // Runs an empty batch. Libraries set themselves up on a first call, which a capture forbids,
  // and a kernel that cannot run fails here rather than in training.
  void rehearse() {
    const auto clear_gradient = [this] {
      if (options_.gradient == nullptr) return;
      queue_.zero(options_.gradient, lowering_.program.params.bytes(lowering_.compute_type()));
    };
    clear_gradient();
    set_input({}, 0);
    for (const Schedule& part : parts_) part.enqueue(streams_, context());
    clear_gradient();
    queue_.synchronize();
  }

  void capture_parts() {
    for (const Schedule& part : parts_) {
      graphs_.push_back(part.empty() ? nullptr : capture(queue_.stream(), [&] {
        part.enqueue(streams_, context());
      }));
    }
  }

  void set_input(const Batch& batch, int64_t step) {
    const StepInput value{{batch.key, static_cast<int32_t>(batch.samples.size())}, report(step)};
    launch_set_input(value, batch.samples, lowering_.program.batch_size, input_.as<StepInput>(),
                     samples_.as<Sample>(), queue_.stream());
  }

  void download(Value value, void* to) {
    queue_.copy(to, placement_.addresses[value.id], lowering_.bytes(value));
    queue_.synchronize();
  }

  Context context() const {
    return {placement_.addresses, streams_[Lane::main], input_.as<StepInput>(),
            samples_.as<Sample>(), &batch_};
  }
  StepReport* report(int64_t step) const {
    return reports_.as<StepReport>() + step % kMaxStepsInFlight;
  }
  GpuEvent& ended(int64_t step) { return ended_[step % kMaxStepsInFlight]; }

  GpuQueue& queue_;
  CompileOptions options_;
  Lowering lowering_;
  Streams streams_;
  Buffer input_;
  Buffer samples_;
  Buffer reports_;
  std::deque<GpuEvent> ready_;  // by bucket
  std::deque<GpuEvent> ended_;  // by step in flight
  const float* squared_norm_ = nullptr;
  Placement placement_;
  std::vector<Schedule> parts_;
  std::vector<OwnedGraph> graphs_;

  Batch batch_;
  int64_t loaded_ = 0;
  int64_t collected_ = 0;
};

}  // namespace

std::unique_ptr<Executor> make_executor(GpuDevice& device, Libraries& libraries,
                                        const Program& program, const CompileOptions& options) {
  return std::make_unique<GpuExecutor>(device, libraries, program, options);
}

}  // namespace fastnet::cuda
