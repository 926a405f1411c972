// A CUDA runtime with one card, in host memory. Kernels do nothing. All other work is put off until
// something waits, and the streams then take turns in a seeded order, so a missing wait gives wrong
// bytes. As on a real card, freeing memory waits for every stream.

#include <cublasLt.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/mock_cuda/settings.h"

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
struct CUstream_st {
  std::deque<std::function<bool()>> work;  // each gives false until it is done
};
struct CUevent_st {
  std::shared_ptr<bool> reached = std::make_shared<bool>(true);  // of its latest record
};
struct CUgraph_st {
  std::vector<std::function<void(cudaStream_t)>> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

namespace fastnet::mock {
namespace {

thread_local cudaGraph_t capturing = nullptr;

// Any process can open it, as /proc/PID/fd/DESCRIPTOR.
struct Block {
  int pid;
  int descriptor;
  size_t bytes;
};

struct Card {
  // Moves one stream on by one piece of work. Returns whether any could.
  bool advance() {
    std::ranges::shuffle(streams, random);
    return std::ranges::any_of(streams, [](cudaStream_t stream) {
      if (stream->work.empty() || !stream->work.front()()) return false;
      stream->work.pop_front();
      return true;
    });
  }

  bool holds(const void* data) const {
    const auto* address = static_cast<const char*>(data);
    auto block = blocks.upper_bound(address);
    if (block == blocks.begin()) return false;
    --block;
    return address < block->first + block->second.bytes;
  }

  std::recursive_mutex mutex;
  std::vector<cudaStream_t> streams;
  std::map<const char*, Block> blocks;  // on the device, or pinned
  std::minstd_rand random{seed() + 1};
};

Card& card() { return the<Card>(); }

cudaError_t run_until(const std::function<bool()>& done) {
  while (true) {
    std::unique_lock lock(card().mutex);
    if (done()) return cudaSuccess;
    if (card().advance()) continue;
    lock.unlock();
    usleep(1000);
  }
}

// While a thread captures, all of its work goes to the graph, as one chain.
cudaError_t submit(cudaStream_t stream, const std::function<void(cudaStream_t)>& node) {
  const std::scoped_lock lock(card().mutex);
  capturing != nullptr ? capturing->nodes.push_back(node) : node(stream);
  return cudaSuccess;
}

cudaError_t run_later(cudaStream_t stream, const std::function<void()>& action) {
  return submit(stream, [action](cudaStream_t on) {
    on->work.emplace_back([action] {
      action();
      return true;
    });
  });
}

cudaError_t map_block(void** data, int descriptor, size_t bytes) {
  *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (*data == MAP_FAILED) return cudaErrorMemoryAllocation;
  const std::scoped_lock lock(card().mutex);
  card().blocks[static_cast<char*>(*data)] = {getpid(), descriptor, bytes};
  return cudaSuccess;
}

cudaError_t allocate(void** data, size_t bytes) {
  const int descriptor = memfd_create("gpu", MFD_CLOEXEC);
  if (ftruncate(descriptor, static_cast<off_t>(bytes)) != 0) return cudaErrorMemoryAllocation;
  return map_block(data, descriptor, bytes);
}

cudaError_t release(void* data) {
  cudaDeviceSynchronize();
  const std::scoped_lock lock(card().mutex);
  const Block block = card().blocks.extract(static_cast<char*>(data)).mapped();
  munmap(data, block.bytes);
  close(block.descriptor);
  return cudaSuccess;
}

}  // namespace
}  // namespace fastnet::mock

using namespace fastnet::mock;

// NOLINTBEGIN(readability-*,bugprone-reserved-identifier): the names are NVIDIA's
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  std::strcpy(properties->name, "Fake");
  properties->major = 9;
  properties->multiProcessorCount = 132;
  properties->sharedMemPerBlock = 48 << 10;
  return cudaMemGetInfo(&properties->totalGlobalMem, &properties->totalGlobalMem);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  *value = 0;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = size_t{80} << 30;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaDeviceReset() { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDeviceSynchronize() {
  return run_until([] {
    return std::ranges::all_of(card().streams, [](auto* stream) { return stream->work.empty(); });
  });
}

cudaError_t cudaMalloc(void** data, size_t bytes) { return allocate(data, bytes); }
cudaError_t cudaMallocHost(void** data, size_t bytes) { return allocate(data, bytes); }
cudaError_t cudaFree(void* data) { return release(data); }
cudaError_t cudaFreeHost(void* data) { return release(data); }
cudaError_t cudaIpcCloseMemHandle(void* data) { return release(data); }

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* data) {
  const std::scoped_lock lock(card().mutex);
  std::memcpy(handle, &card().blocks.at(static_cast<char*>(data)), sizeof(Block));
  return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void** data, cudaIpcMemHandle_t handle, unsigned) {
  Block block{};
  std::memcpy(&block, &handle, sizeof(block));
  const std::string path =
      "/proc/" + std::to_string(block.pid) + "/fd/" + std::to_string(block.descriptor);
  return map_block(data, open(path.c_str(), O_RDWR | O_CLOEXEC), block.bytes);
}

// Pageable memory is read at once, and has been written when the call returns.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  std::unique_lock lock(card().mutex);
  const bool pageable = !card().holds(to);
  if (card().holds(from)) {
    run_later(stream, [=] { std::memmove(to, from, bytes); });
  } else {
    const std::string staged(static_cast<const char*>(from), bytes);
    run_later(stream, [=] { staged.copy(static_cast<char*>(to), bytes); });
  }
  lock.unlock();
  return pageable ? cudaStreamSynchronize(stream) : cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  return run_later(stream, [=] { std::memset(data, value, bytes); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return submit(stream, [=](cudaStream_t on) {
    on->work.emplace_back([=, call = std::shared_future<void>()]() mutable {
      if (!call.valid()) call = std::async(std::launch::async, function, argument);
      return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* low, int* high) {
  *low = *high = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  const std::scoped_lock lock(card().mutex);
  *stream = card().streams.emplace_back(new CUstream_st);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }  // its work still runs

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return run_until([stream] { return stream->work.empty(); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  if (capturing != nullptr && flags != cudaEventWaitExternal) return cudaSuccess;
  return submit(stream, [event](cudaStream_t on) {
    on->work.emplace_back([reached = event->reached] { return *reached; });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const std::scoped_lock lock(card().mutex);
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (capturing != nullptr && flags != cudaEventRecordExternal) return cudaSuccess;
  return submit(stream, [event](cudaStream_t on) {
    event->reached = std::make_shared<bool>(false);
    on->work.emplace_back([reached = event->reached] { return *reached = true; });
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const std::scoped_lock lock(card().mutex);
  for (auto turns = card().random() % 4; turns > 0 && !*event->reached; --turns) card().advance();
  return *event->reached ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return run_until([event] { return *event->reached; });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  *milliseconds = 1;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) {
  capturing = new CUgraph_st;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = capturing != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  *graph = std::exchange(capturing, nullptr);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  *runnable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  for (const auto& node : graph->nodes) submit(stream, node);
  return cudaSuccess;
}

// Any result but 0 makes <<<...>>> skip its launch.
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t) { return 1; }

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }

// Generated kernels are not even compiled. Version 0 keeps them apart in fastnet's cache.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcCompileProgram(nvrtcProgram, int, const char* const*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram, size_t*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram, char*) { return NVRTC_SUCCESS; }

CUresult cuGetErrorString(CUresult, const char**) { return CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule*, const void*) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction*, CUmodule, const char*) { return CUDA_SUCCESS; }
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void**, void**) {
  return CUDA_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(new char);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  results[0] = {};
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*,
                              cublasLtMatrixLayout_t, const void*, cublasLtMatrixLayout_t,
                              const void*, const void*, cublasLtMatrixLayout_t, void*,
                              cublasLtMatrixLayout_t, const cublasLtMatmulAlgo_t*, void*, size_t,
                              cudaStream_t) {
  return CUBLAS_STATUS_SUCCESS;
}
}
// NOLINTEND(readability-*,bugprone-reserved-identifier)
