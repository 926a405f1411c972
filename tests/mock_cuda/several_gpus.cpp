// Shows the one card of the runtime behind it as several. It remembers which GPU each stream, event
// and block of memory belongs to, and aborts where a real machine would refuse or go wrong.

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <map>
#include <mutex>
#include <random>
#include <string_view>
#include <utility>

#include "tests/mock_cuda/settings.h"

// The function that this library hides. CUDA's headers rename some, hence the two steps.
#define NEXT(name) NEXT_NAMED(name)
#define NEXT_NAMED(name)                                \
  ([] {                                                 \
    static void* const kNext = dlsym(RTLD_NEXT, #name); \
    return reinterpret_cast<decltype(&::name)>(kNext);  \
  }())

namespace fastnet::mock {
namespace {

constexpr int kHost = -1;
thread_local int current = 0;

int gpu_count() { return std::stoi(setting("MOCK_GPUS", "8")); }

void require(bool rule, const char* broken) {
  if (rule) return;
  std::fprintf(stderr, "mock CUDA: rank %d on GPU %d %s\n", rank(), current, broken);
  std::abort();
}

class Machine {
 public:
  // A handle counts as a block of one byte.
  void add(const void* thing, int gpu, size_t bytes = 1) {
    const std::scoped_lock lock(mutex_);
    blocks_[static_cast<const char*>(thing)] = {bytes, gpu};
  }
  void remove(const void* thing) {
    const std::scoped_lock lock(mutex_);
    blocks_.erase(static_cast<const char*>(thing));
  }
  size_t bytes(const void* block) {
    const std::scoped_lock lock(mutex_);
    return blocks_.at(static_cast<const char*>(block)).bytes;
  }
  int owner(const void* thing) {
    const std::scoped_lock lock(mutex_);
    const auto* address = static_cast<const char*>(thing);
    auto block = blocks_.upper_bound(address);
    if (block == blocks_.begin()) return kHost;
    --block;
    return address < block->first + block->second.bytes ? block->second.gpu : kHost;
  }

  bool open_exclusively(int gpu) {
    const std::scoped_lock lock(mutex_);
    if (!locks_.contains(gpu)) {
      locks_[gpu] = open(shared_file("gpu" + std::to_string(gpu)).c_str(), O_CREAT | O_RDWR, 0600);
    }
    return flock(locks_[gpu], LOCK_EX | LOCK_NB) == 0;
  }
  void release(int gpu) {
    const std::scoped_lock lock(mutex_);
    if (locks_.contains(gpu)) flock(locks_[gpu], LOCK_UN);
  }

  bool fails(const std::string& call) {
    const std::scoped_lock lock(mutex_);
    const std::string name =
        std::to_string(rank()) + ":" + call + ":" + std::to_string(++calls_[call]);
    if (name == setting("MOCK_FREEZE")) std::raise(SIGSTOP);
    return name == setting("MOCK_FAIL");
  }

  // In microseconds, and mostly none.
  uintptr_t next_delay() {
    const std::scoped_lock lock(mutex_);
    return random_() % 4 == 0 ? random_() % 2000 : 0;
  }

 private:
  struct Block {
    size_t bytes;
    int gpu;
  };
  std::mutex mutex_;
  std::map<const char*, Block> blocks_;
  std::map<int, int> locks_;
  std::map<std::string, int> calls_;
  std::minstd_rand random_{seed() + 1};
};

Machine& machine() { return the<Machine>(); }

void use(cudaStream_t stream) {
  require(stream != nullptr, "uses the default stream");
  require(machine().owner(stream) == current, "uses a stream of another GPU");
}

void use_memory(const void* data) {
  require(machine().owner(data) == current, "computes in memory that is not its GPU's");
}

template <class Handle>
cudaError_t made(cudaError_t status, Handle* handle, size_t bytes = 1) {
  if (status == cudaSuccess) machine().add(*handle, current, bytes);
  return status;
}

// A handle has no room for more, so a file says what it stands for.
std::string note_of(const cudaIpcMemHandle_t& handle) {
  const std::string_view bytes(handle.reserved, sizeof(handle.reserved));
  return shared_file("ipc" + std::to_string(std::hash<std::string_view>()(bytes)));
}

void hold_back(cudaStream_t stream) {
  cudaStreamCaptureStatus capture{};
  cudaStreamIsCapturing(stream, &capture);
  if (capture != cudaStreamCaptureStatusNone || setting("MOCK_SEED").empty()) return;
  const uintptr_t microseconds = machine().next_delay();
  if (microseconds == 0) return;
  const auto sleep = [](void* time) { usleep(reinterpret_cast<uintptr_t>(time)); };
  cudaLaunchHostFunc(stream, sleep, reinterpret_cast<void*>(microseconds));
}

}  // namespace
}  // namespace fastnet::mock

using namespace fastnet::mock;

// NOLINTBEGIN(readability-*,bugprone-reserved-identifier): the names are NVIDIA's
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  const cudaError_t status = NEXT(cudaGetDeviceCount)(count);
  if (status != cudaSuccess) return status;
  *count = gpu_count();
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  const cudaError_t status = NEXT(cudaGetDeviceProperties)(properties, 0);
  properties->uuid.bytes[15] = static_cast<char>(gpu);
  return status;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute != cudaDevAttrComputeMode || setting("MOCK_EXCLUSIVE").empty()) {
    return NEXT(cudaDeviceGetAttribute)(value, attribute, 0);
  }
  *value = cudaComputeModeExclusiveProcess;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  if (gpu < 0 || gpu >= gpu_count()) return cudaErrorInvalidDevice;
  if (!setting("MOCK_EXCLUSIVE").empty() && !machine().open_exclusively(gpu)) {
    return cudaErrorDevicesUnavailable;
  }
  current = gpu;
  return NEXT(cudaSetDevice)(0);
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = current;
  return cudaSuccess;
}

cudaError_t cudaDeviceReset() {
  machine().release(current);
  return NEXT(cudaDeviceReset)();
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  if (machine().fails("cudaMalloc") || machine().fails("cudaMalloc=" + std::to_string(bytes))) {
    return cudaErrorMemoryAllocation;
  }
  return made(NEXT(cudaMalloc)(data, bytes), data, bytes);
}

cudaError_t cudaFree(void* data) {
  machine().remove(data);
  return NEXT(cudaFree)(data);
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* data) {
  use_memory(data);
  const cudaError_t status = NEXT(cudaIpcGetMemHandle)(handle, data);
  std::ofstream(note_of(*handle)) << current << " " << machine().bytes(data);
  return status;
}

cudaError_t cudaIpcOpenMemHandle(void** data, cudaIpcMemHandle_t handle, unsigned flags) {
  int gpu = 0;
  size_t bytes = 0;
  std::ifstream(note_of(handle)) >> gpu >> bytes;
  require(gpu == current || flags == cudaIpcMemLazyEnablePeerAccess, "has no peer access");
  if (gpu != current && setting("MOCK_PEERS") == "refused") return cudaErrorPeerAccessUnsupported;
  const cudaError_t status = NEXT(cudaIpcOpenMemHandle)(data, handle, flags);
  if (status == cudaSuccess) machine().add(*data, gpu, bytes);
  return status;
}

cudaError_t cudaIpcCloseMemHandle(void* data) {
  machine().remove(data);
  return NEXT(cudaIpcCloseMemHandle)(data);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  use(stream);
  const int source = machine().owner(from);
  const int target = machine().owner(to);
  const bool between_gpus = source != target && source != kHost && target != kHost;
  if (between_gpus && setting("MOCK_PEERS") == "silent") return cudaSuccess;
  hold_back(stream);
  return NEXT(cudaMemcpyAsync)(to, from, bytes, kind, stream);
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  use(stream);
  use_memory(data);
  return NEXT(cudaMemsetAsync)(data, value, bytes, stream);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return made(NEXT(cudaStreamCreateWithPriority)(stream, flags, priority), stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return made(NEXT(cudaEventCreateWithFlags)(event, flags), event);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  require(machine().owner(event) == machine().owner(stream), "records an event of another GPU");
  return NEXT(cudaEventRecordWithFlags)(event, stream, flags);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return made(NEXT(cudaGraphInstantiate)(runnable, graph, flags), runnable);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  use(stream);
  require(machine().owner(graph) == current, "launches a graph of another GPU");
  if (machine().fails("cudaGraphLaunch")) return cudaErrorLaunchFailure;
  return NEXT(cudaGraphLaunch)(graph, stream);
}

// What <<<...>>> starts with.
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t bytes, cudaStream_t stream) {
  use(stream);
  require(grid.x > 0 && grid.y > 0 && grid.y < 65536 && block.x * block.y * block.z <= 1024,
          "launches a kernel of an impossible size");
  return NEXT(__cudaPushCallConfiguration)(grid, block, bytes, stream);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const cublasStatus_t status = NEXT(cublasLtCreate)(handle);
  if (status == CUBLAS_STATUS_SUCCESS) machine().add(*handle, current);
  return status;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  use(stream);
  require(machine().owner(handle) == current, "uses a cuBLASLt handle of another GPU");
  for (const void* operand : {a, b, static_cast<const void*>(d)}) use_memory(operand);
  return NEXT(cublasLtMatmul)(handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout,
                              d, d_layout, algorithm, workspace, workspace_bytes, stream);
}
}
// NOLINTEND(readability-*,bugprone-reserved-identifier)
