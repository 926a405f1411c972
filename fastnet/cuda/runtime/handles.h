#pragma once

// Error checks and owners for the CUDA runtime.

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <string>
#include <type_traits>

namespace fastnet::cuda {

// Throws an Error that names the call and the cause.
void check(cudaError_t status, const char* call);
#define FASTNET_CUDA(call) ::fastnet::cuda::check((call), #call)

template <auto destroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    destroy(handle);
  }
};

// The move-only owner of a library's handle.
template <class Handle, auto destroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

using OwnedStream = Owner<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owner<cudaEvent_t, cudaEventDestroy>;
using OwnedGraph = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;

enum class Priority { low, high };

OwnedStream make_stream(Priority priority);
OwnedEvent make_event(unsigned flags = cudaEventDisableTiming);

// Records what `enqueue` puts on `stream` as a graph, without running it.
OwnedGraph capture(cudaStream_t stream, const std::function<void()>& enqueue);

// The GPU's time for what `enqueue` puts on `stream`, free of the host's cost of launching. Blocks.
double time_on_gpu(cudaStream_t stream, const std::function<void()>& enqueue);

// Names a span of the host's time in NVIDIA's profilers.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  ~NvtxRange();
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

}  // namespace fastnet::cuda
