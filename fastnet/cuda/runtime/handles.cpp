#include "fastnet/cuda/runtime/handles.h"

#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <limits>

#include "fastnet/core/error.h"
#include "fastnet/cuda/backend.h"

namespace fastnet::cuda {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that a caller who recovers does not meet it again
  throw Error(fmt::format("{} failed: {}{}", call, cudaGetErrorString(status),
                          status == cudaErrorDevicesUnavailable
                              ? fmt::format("; another process holds it, and {}", kExclusiveAdvice)
                              : ""));
}

OwnedStream make_stream(Priority priority) {
  int low = 0;
  int high = 0;
  FASTNET_CUDA(cudaDeviceGetStreamPriorityRange(&low, &high));
  cudaStream_t stream = nullptr;
  FASTNET_CUDA(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                            priority == Priority::high ? high : low));
  return OwnedStream(stream);
}

OwnedEvent make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  FASTNET_CUDA(cudaEventCreateWithFlags(&event, flags));
  return OwnedEvent(event);
}

OwnedGraph capture(cudaStream_t stream, const std::function<void()>& enqueue) {
  // Thread-local, since loaders and savers go on using CUDA meanwhile.
  FASTNET_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  cudaGraph_t graph = nullptr;
  try {
    enqueue();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    cudaGetLastError();
    throw;
  }
  FASTNET_CUDA(cudaStreamEndCapture(stream, &graph));
  const Owner<cudaGraph_t, cudaGraphDestroy> owner(graph);
  cudaGraphExec_t runnable = nullptr;
  FASTNET_CUDA(cudaGraphInstantiate(&runnable, graph, cudaGraphInstantiateFlagUseNodePriority));
  return OwnedGraph(runnable);
}

double time_on_gpu(cudaStream_t stream, const std::function<void()>& enqueue) {
  constexpr int kRepeats = 4;
  constexpr int kRounds = 4;
  constexpr float kLongMilliseconds = 20;

  enqueue();  // libraries load their kernels on first use
  const OwnedGraph graph = capture(stream, [&] {
    for (int i = 0; i < kRepeats; ++i) enqueue();
  });
  const OwnedEvent start = make_event(cudaEventDefault);
  const OwnedEvent end = make_event(cudaEventDefault);
  float best = std::numeric_limits<float>::max();
  for (int round = 0; round < kRounds; ++round) {
    FASTNET_CUDA(cudaEventRecord(start.get(), stream));
    FASTNET_CUDA(cudaGraphLaunch(graph.get(), stream));
    FASTNET_CUDA(cudaEventRecord(end.get(), stream));
    FASTNET_CUDA(cudaEventSynchronize(end.get()));
    float milliseconds = 0;
    FASTNET_CUDA(cudaEventElapsedTime(&milliseconds, start.get(), end.get()));
    best = std::min(best, milliseconds);
    if (best > kLongMilliseconds) break;
  }
  return best * 1e-3 / kRepeats;
}

NvtxRange::NvtxRange(const char* name) { nvtxRangePushA(name); }

NvtxRange::~NvtxRange() { nvtxRangePop(); }

}  // namespace fastnet::cuda
