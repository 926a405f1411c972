#include "fastnet/cuda/compiler/buckets.h"

#include <algorithm>

namespace fastnet::cuda {
namespace {

// -1 for a tensor of the arena.
int bucket_of(const Lowering& lowering, Value value) {
  const Tensor& tensor = lowering.program[value];
  if (tensor.home == Tensor::Home::arena) return -1;
  const int64_t offset = lowering.program.params.params()[tensor.param].offset;
  return static_cast<int>(std::ranges::count_if(lowering.options.buckets,
                                                [offset](Bucket b) { return b.end <= offset; }));
}

void add_signal(const Lowering& lowering, int bucket, cudaEvent_t event,
                std::vector<Launch>& part) {
  const auto record = [event](const Context& c) {
    cudaStreamCaptureStatus status{};
    FASTNET_CUDA(cudaStreamIsCapturing(c.stream, &status));
    // Inside a graph, only an external record can be seen by the host and by other streams.
    FASTNET_CUDA(cudaEventRecordWithFlags(event, c.stream,
                                          status == cudaStreamCaptureStatusActive
                                              ? cudaEventRecordExternal
                                              : cudaEventRecordDefault));
  };
  // It claims to write the weights and read the gradient, as the caller will once it is ready,
  // so the schedule makes it wait for whatever would disturb that.
  Launch signal{.name = "bucket ready", .lane = Lane::signals, .run = record};
  size_t after = 0;
  for (size_t i = 0; i < part.size(); ++i) {
    for (const Value x : part[i].reads) {
      if (lowering.program[x].home != Tensor::Home::weights || bucket_of(lowering, x) != bucket)
        continue;
      signal.writes.push_back(x);
      after = i + 1;
    }
    for (const Value y : part[i].writes) {
      if (lowering.program[y].home != Tensor::Home::gradient || bucket_of(lowering, y) != bucket)
        continue;
      signal.reads.push_back(y);
      after = i + 1;
    }
  }
  part.insert(part.begin() + static_cast<ptrdiff_t>(after), signal);
}

}  // namespace

std::vector<std::vector<Launch>> split_by_bucket(const Lowering& lowering,
                                                 const std::deque<GpuEvent>& ready) {
  const int last = static_cast<int>(ready.size()) - 1;
  std::vector<std::vector<Launch>> parts(ready.size());
  int part = 0;
  for (const Launch& launch : lowering.launches) {
    if (launch.reads_pixels) continue;
    for (const Value x : launch.reads) part = std::max(part, bucket_of(lowering, x));
    const bool writes_gradient =
        std::ranges::any_of(launch.writes, [&](Value y) { return bucket_of(lowering, y) >= 0; });
    // The report overwrites the norm, which an update of a late bucket may still be reading.
    if (writes_gradient || &launch == &lowering.launches.back()) part = last;
    parts[part].push_back(launch);
  }
  for (int bucket = last; bucket > 0; --bucket)
    add_signal(lowering, bucket, ready[bucket].get(), parts[last]);
  return parts;
}

}  // namespace fastnet::cuda
