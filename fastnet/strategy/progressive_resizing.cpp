#include "fastnet/strategy/progressive_resizing.h"

#include <algorithm>
#include <deque>
#include <iterator>

#include "fastnet/data/augment/loaders.h"

namespace fastnet::training {
namespace {

Shape input_of(const Network& network) { return network.options().input; }

Preprocessing preprocessing_for(const JobSpec& spec, const Network& stage) {
  return data::scaled_preprocessing(spec.preprocessing, input_of(stage));
}

// An executor for each size, all with the same weights and gradient. The batch picks one.
class ExecutorBySize final : public Executor {
 public:
  // From the smallest to the largest.
  void add(Shape input, std::unique_ptr<Executor> executor) {
    latest_ = executor.get();
    sizes_.push_back({input, std::move(executor)});
  }

  // Only the largest size may come in images that are still to be cropped.
  void load(const Batch& batch) override {
    const auto size = std::ranges::find(sizes_, batch.stored, &Size::input);
    latest_ = (size == sizes_.end() ? sizes_.back() : *size).executor.get();
    latest_->load(batch);
    in_flight_.push_back(latest_);
  }
  void run(int bucket) override { latest_->run(bucket); }
  Event& gradient_ready(int bucket) override { return latest_->gradient_ready(bucket); }
  const float* squared_norm() const override { return latest_->squared_norm(); }

  bool can_collect() override { return !in_flight_.empty() && in_flight_.front()->can_collect(); }
  StepReport collect() override {
    Executor* oldest = in_flight_.at(0);
    in_flight_.pop_front();
    return oldest->collect();
  }

  std::vector<float> read(Value output) override { return latest_->read(output); }
  const void* address(Value output) const override { return latest_->address(output); }
  std::vector<TaskProfile> profile() override { return latest_->profile(); }

 private:
  struct Size {
    Shape input;
    std::unique_ptr<Executor> executor;
  };

  std::vector<Size> sizes_;
  Executor* latest_ = nullptr;
  std::deque<Executor*> in_flight_;
};

}  // namespace

std::unique_ptr<Executor> compile_for_training(const JobSpec& spec, const Program& program,
                                               Backend& backend, CompileOptions compile) {
  const auto compile_stage = [&](const Network& stage, const Program& its_program) {
    compile.normalization = preprocessing_for(spec, stage).normalization;
    return backend.compile(its_program, compile);
  };
  if (spec.stages.size() <= 1) return compile_stage(spec.last_stage(), program);

  auto executors = std::make_unique<ExecutorBySize>();
  for (auto stage = spec.stages.begin(); stage + 1 != spec.stages.end(); ++stage) {
    if (input_of(*stage) == input_of(*std::next(stage))) continue;
    const Program smaller = stage->program(Mode::train, spec.batch_size(), compile.passes);
    executors->add(input_of(*stage), compile_stage(*stage, smaller));
  }
  executors->add(input_of(spec.last_stage()), compile_stage(spec.last_stage(), program));
  return executors;
}

std::unique_ptr<data::DataLoader> make_training_loader(const JobSpec& spec, Device& device,
                                                       int threads) {
  const data::LoaderOptions options = spec.loader_options(true, threads);
  const Preprocessing largest = preprocessing_for(spec, spec.last_stage());
  auto loader = data::make_data_loader(spec.data.train, largest, device, options);
  if (spec.stages.size() <= 1) return loader;
  const auto shape_in = [&spec](int64_t epoch) {
    return input_of(spec.stages.at(epoch * std::ssize(spec.stages) / spec.options.epochs));
  };
  return data::make_scaling_loader(std::move(loader), largest.input, shape_in, device, options);
}

}  // namespace fastnet::training
