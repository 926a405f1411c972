#include "tests/support/backends.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "fastnet/core/bfloat16.h"
#include "fastnet/core/error.h"
#include "fastnet/core/random.h"
#include "fastnet/cpu/backend.h"
#include "fastnet/cuda/backend.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"

namespace fastnet::test {
namespace {

constexpr std::byte kJunk{0x5a};

void copy_and_wait(Device& device, void* to, const void* from, size_t bytes) {
  if (bytes > 0) device.main_queue().copy(to, from, bytes);
  device.main_queue().synchronize();
}

// A bf16 is the upper half of a float, which on our little-endian targets is the later half.
size_t element_bytes(const ParamLayout& params, int64_t i, DType type) {
  return i < params.trained_size() ? size_of(type) : sizeof(float);
}

}  // namespace

std::vector<Target> cpu_targets() {
  static const auto one = cpu::make_backend(1);
  static const auto three = cpu::make_backend(3);  // divides little evenly
  return {{"cpu, 1 thread", one.get()}, {"cpu, 3 threads", three.get()}};
}

std::vector<Target> gpu_targets() {
  const cuda::GpuSurvey& survey = find_gpus_for_test();
  if (survey.gpus.empty()) {
    report_skip("no GPU: " + survey.why_none);
    return {};
  }
  // Never destroyed: by the time statics are, the CUDA runtime may be gone.
  static Backend* const gpu = cuda::make_backend(survey.gpus[0].index).release();
  return {{"gpu bf16", gpu, Precision::bf16},
          {"gpu fp32", gpu, Precision::fp32},
          {"gpu tf32", gpu, Precision::tf32}};
}

void for_each_target(const std::vector<Target>& targets,
                     const std::function<void(const Target&)>& body) {
  for (const Target& target : targets) {
    INFO(target.name);
    try {
      body(target);
    } catch (const std::exception& error) {
      FAIL_CHECK("threw: " << error.what());
    }
  }
}

double round_to_bf16(double value) {
  return bfloat16::to_float(bfloat16::from_float(static_cast<float>(value)));
}

double relative_error(std::span<const double> actual, std::span<const double> expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kInfinity;
  double difference = 0;
  double norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    difference += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  if (difference == 0) return 0;
  return std::isfinite(difference) ? std::sqrt(difference / norm) : kInfinity;
}

HostBatch random_batch(Shape input, int count, int classes, uint64_t seed, int margin) {
  Random random(seed);
  HostBatch batch{.stored = {input.channels, input.height + margin, input.width + margin},
                  .key = random.bits()};
  batch.pixels.resize(count * batch.stored.size());
  for (uint8_t& pixel : batch.pixels) pixel = static_cast<uint8_t>(random.bits());
  for (int i = 0; i < count; ++i) {
    batch.samples.push_back({.id = static_cast<uint32_t>(random.below(1'000'000)),
                             .image = static_cast<uint32_t>(i),
                             .label = static_cast<int32_t>(random.below(classes)),
                             .top = static_cast<uint16_t>(random.below(margin + 1)),
                             .left = static_cast<uint16_t>(random.below(margin + 1)),
                             .mirror = static_cast<uint32_t>(random.below(2))});
    std::swap(batch.samples[i], batch.samples[random.below(i + 1)]);
  }
  return batch;
}

FlatBuffer::FlatBuffer(Device& device, ParamLayout params, DType type)
    : device_(device),
      params_(std::move(params)),
      type_(type),
      buffer_(device.allocate(params_.bytes(type) + 2 * kGuardBytes)) {
  const std::vector<std::byte> junk(buffer_.bytes(), kJunk);
  copy_and_wait(device_, buffer_.data(), junk.data(), junk.size());
}

FlatBuffer::FlatBuffer(Device& device, ParamLayout params, DType type,
                       std::span<const double> values)
    : FlatBuffer(device, std::move(params), type) {
  write(values);
}

void FlatBuffer::write(std::span<const double> values) {
  std::vector<std::byte> bytes;
  for (int64_t i = 0; i < params_.size(); ++i) {
    const size_t size = element_bytes(params_, i, type_);
    const auto value = static_cast<float>(size == 2 ? round_to_bf16(values[i]) : values[i]);
    const auto kept = std::as_bytes(std::span(&value, 1)).last(size);
    bytes.insert(bytes.end(), kept.begin(), kept.end());
  }
  copy_and_wait(device_, data(), bytes.data(), bytes.size());
}

std::vector<double> FlatBuffer::read() const {
  std::vector<std::byte> bytes(buffer_.bytes());
  copy_and_wait(device_, bytes.data(), buffer_.data(), bytes.size());
  for (size_t i = 0; i < kGuardBytes; ++i) {
    if (bytes[i] != kJunk) throw Error("something wrote before the start of a flat buffer");
    if (bytes[bytes.size() - 1 - i] != kJunk) throw Error("something wrote past a flat buffer");
  }
  std::vector<double> values(params_.size());
  for (int64_t i = 0; i < params_.size(); ++i) {
    const size_t size = element_bytes(params_, i, type_);
    float value = 0;
    std::memcpy(std::as_writable_bytes(std::span(&value, 1)).last(size).data(),
                &bytes[kGuardBytes + params_.byte_offset(i, type_)], size);
    values[i] = value;
  }
  return values;
}

Runner::Runner(const Target& target, const Program& program, std::span<const double> weights,
               CompileOptions options)
    : device_(target.backend->device()),
      mode_(program.mode),
      outputs_(program.outputs),
      buckets_(std::max(1, static_cast<int>(options.buckets.size()))),
      weights_(device_, program.params, storage_type(target.precision), weights),
      gradient_(device_, program.params, storage_type(target.precision)) {
  options.precision = target.precision;
  options.weights = weights_.data();
  options.gradient = mode_ == Mode::train ? gradient_.data() : nullptr;
  executor_ = target.backend->compile(program, options);
}

void Runner::load(const HostBatch& batch) {
  const Buffer& pixels = pixels_.emplace_back(device_.allocate(batch.pixels.size() + 1));
  device_.main_queue().copy(pixels.data(), batch.pixels.data(), batch.pixels.size());
  Batch on_device = batch.view();
  on_device.pixels = pixels.as<uint8_t>();
  executor_->load(on_device);
}

void Runner::start(const HostBatch& batch) {
  load(batch);
  for (int bucket = 0; bucket < buckets_; ++bucket) executor_->run(bucket);
}

StepResult Runner::finish() {
  StepResult result{.report = executor_->collect()};
  if (mode_ == Mode::train) result.gradient = gradient_.read();
  for (const Value output : outputs_) {
    const std::vector<float> values = executor_->read(output);
    result.outputs.emplace_back(values.begin(), values.end());
  }
  pixels_.clear();
  return result;
}

StepResult Runner::step(const HostBatch& batch) {
  start(batch);
  return finish();
}

}  // namespace fastnet::test
