#pragma once

// Running a Program on every back end that this machine has.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fastnet/graph/backend.h"

namespace fastnet::test {

struct Target {
  std::string name;  // "gpu bf16"
  Backend* backend = nullptr;
  Precision precision = Precision::fp32;
};

std::vector<Target> cpu_targets();
std::vector<Target> gpu_targets();  // without a GPU: none, and a visible skip

// An exception fails the test, and the next target still runs.
void for_each_target(const std::vector<Target>& targets,
                     const std::function<void(const Target&)>& body);

// Defines a test for the CPU and one tagged [gpu]. The body that follows is given `target`.
#define BACKEND_TEST(function, name)                                        \
  static void function(const fastnet::test::Target& target);                \
  TEST_CASE(name " on the CPU", "[" #function "]") {                        \
    fastnet::test::for_each_target(fastnet::test::cpu_targets(), function); \
  }                                                                         \
  TEST_CASE(name " on the GPU", "[gpu][" #function "]") {                   \
    fastnet::test::for_each_target(fastnet::test::gpu_targets(), function); \
  }                                                                         \
  static void function(const fastnet::test::Target& target)

inline constexpr Passes kNoPasses{false, false, false, false, false, false, false,
                                  false, false, false, false, false, false};

double round_to_bf16(double value);

// norm(actual - expected) / norm(expected); infinite if the sizes differ or a value is NaN.
double relative_error(std::span<const double> actual, std::span<const double> expected);

// A batch in host memory.
struct HostBatch {
  std::vector<uint8_t> pixels;
  Shape stored;
  std::vector<Sample> samples;
  uint64_t key = 0;
  std::vector<nn::TargetRows> targets{};  // their values belong to the test
  float mixed_in = 0;

  Batch view() const { return {pixels.data(), stored, samples, key, targets, mixed_in}; }
};

// Random pixels, labels and mirrors, in shuffled order. Stored images are `margin` pixels taller
// and wider than `input`, and are cropped at random.
HostBatch random_batch(Shape input, int count, int classes, uint64_t seed, int margin = 0);

// A flat buffer of a ParamLayout in device memory, between guard bytes.
class FlatBuffer {
 public:
  // Starts out full of junk. State is fp32 whatever the `type`.
  FlatBuffer(Device& device, ParamLayout params, DType type);
  FlatBuffer(Device& device, ParamLayout params, DType type, std::span<const double> values);

  template <class T = void>
  T* data() const {
    return reinterpret_cast<T*>(buffer_.data() + kGuardBytes);
  }
  void write(std::span<const double> values);
  // Waits for the main queue first. Throws if a guard byte has changed.
  std::vector<double> read() const;

 private:
  static constexpr size_t kGuardBytes = 512;

  Device& device_;
  ParamLayout params_;
  DType type_;
  Buffer buffer_;
};

struct StepResult {
  StepReport report;
  std::vector<double> gradient;              // flat; empty in test mode
  std::vector<std::vector<double>> outputs;  // in the order of Program::outputs
};

// A compiled program with its weights and gradient.
class Runner {
 public:
  // Fills in the precision and the pointers of `options`.
  Runner(const Target& target, const Program& program, std::span<const double> weights,
         CompileOptions options = {});

  Executor& executor() { return *executor_; }
  FlatBuffer& weights() { return weights_; }
  FlatBuffer& gradient() { return gradient_; }

  void load(const HostBatch& batch);
  void start(const HostBatch& batch);  // load(), then run() for every bucket
  StepResult finish();                 // of the only step in flight
  StepResult step(const HostBatch& batch);

 private:
  Device& device_;
  Mode mode_;
  std::vector<Value> outputs_;
  int buckets_;
  FlatBuffer weights_;
  FlatBuffer gradient_;
  std::vector<Buffer> pixels_;  // of the steps in flight
  std::unique_ptr<Executor> executor_;
};

}  // namespace fastnet::test
