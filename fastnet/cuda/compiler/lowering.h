#pragma once

// Turns a program's tasks into launches.

#include <map>
#include <set>
#include <vector>

#include "fastnet/cuda/compiler/launch.h"
#include "fastnet/cuda/compiler/task_graph.h"
#include "fastnet/cuda/runtime/device.h"
#include "fastnet/graph/backend.h"
#include "fastnet/graph/passes/fusion.h"

namespace fastnet::cuda {

class Libraries;

// The work in progress: a program whose tensors grow by the temporaries that kernels ask for.
struct Lowering {
  GpuDevice& device;
  Libraries& libraries;
  const CompileOptions& options;
  Program program;
  std::vector<Launch> launches;
  std::vector<Buffer> constants;
  std::map<std::string, Value> shared;  // temporaries that several tasks read, by what they hold
  TaskGraph tasks;
  std::set<const Task*> absorbed;  // whose work the launch of an earlier task does

  DType compute_type() const { return storage_type(options.precision); }
  DType type(Value value) const { return program[value].type(compute_type()); }
  size_t bytes(Value value) const { return program[value].bytes(compute_type()); }
  Shape shape(Value value) const { return program[value].shape; }
  int multiprocessors() const { return device.properties().multiProcessorCount; }

  Value temporary(int64_t rows, Shape shape, Tensor::Element element = Tensor::Element::real);
  Value floats(int64_t count) { return temporary(count, {}, Tensor::Element::wide); }

  // Device memory that lasts as long as the executor. Null if `values` is empty.
  template <class T>
  T* constant(const std::vector<T>& values) {
    return constants.emplace_back(device.upload(values.data(), values.size() * sizeof(T)))
        .template as<T>();
  }

  void add(Launch launch);  // drops the empty Values from its reads and writes
  void add(const Task& task, std::function<void(const Context&)> run, Lane lane = Lane::main);
};

// Fills lowering.launches for the whole step. Its last launch writes the report, and the
// gradient's squared norm to the address that is returned.
const float* lower(Lowering& lowering);

// One for each family of tasks, in the file of that name.
void lower_batch_norm(Lowering& lowering, const Task& task);
void lower_batch_norm_grad(Lowering& lowering, const Task& task);
void lower_conv(Lowering& lowering, const Task& task);
void lower_loss(Lowering& lowering, const Task& task);
void lower_dense(Lowering& lowering, const Task& task);
void lower_gather(Lowering& lowering, const Task& task);
void lower_image(Lowering& lowering, const Task& task);
void lower_label(Lowering& lowering, const Task& task);
void lower_local(Lowering& lowering, const Task& task);
void lower_matmul(Lowering& lowering, const Task& task);
void lower_lrn(Lowering& lowering, const Task& task);
void lower_lrn_general(Lowering& lowering, const Task& task);
void lower_epilogue(Lowering& lowering, const Task& task);
void lower_pool(Lowering& lowering, const Task& task);
void lower_pool_grad(Lowering& lowering, const Task& task);
void lower_softmax(Lowering& lowering, const Task& task);
void lower_target(Lowering& lowering, const Task& task);
const float* lower_report(Lowering& lowering);

}  // namespace fastnet::cuda
