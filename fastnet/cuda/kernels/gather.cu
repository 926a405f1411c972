#include "fastnet/cuda/compiler/lowering.h"
#include "fastnet/cuda/kernels/elements.cuh"

namespace fastnet::cuda {
namespace {

struct Table {
  const int32_t* starts;
  const int32_t* sources;
  int64_t in_size;
  int64_t out_size;
};

void gather(Table table, AnyTensor x, AnyTensor y, int64_t rows, cudaStream_t stream) {
  each(rows * table.out_size, stream, [=] __device__(int64_t i) {
    const int64_t start = i / table.out_size * table.in_size;
    const int64_t element = i % table.out_size;
    float sum = 0;
    for (int k = table.starts[element]; k < table.starts[element + 1]; ++k) {
      sum += x[start + table.sources[k]];
    }
    y.set(i, sum);
  });
}

}  // namespace

void lower_gather(Lowering& lowering, const Task& task) {
  const Value x = task.ops[0].inputs[0];
  const Value y = task.ops[0].outputs[0];
  const op::GatherTable& host = *task.ops[0].as<op::Gather>()->table;
  const Table table{lowering.constant(host.starts), lowering.constant(host.sources),
                    lowering.shape(x).size(), lowering.shape(y).size()};
  lowering.add(
      task, [=, rows = lowering.program[y].rows, type = lowering.compute_type()](const Context& c) {
        gather(table, {c.at(x), type}, {c.at(y), type}, rows, c.stream);
      });
}

}  // namespace fastnet::cuda
