#pragma once

#include <nccl.h>

#include <atomic>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "fastnet/cuda/runtime/handles.h"
#include "fastnet/cuda/runtime/nccl.h"

namespace fastnet::cuda {

// An NCCL communicator whose waits all end. NCCL's own have no deadline: a kernel spins until the
// other ranks join in, and meanwhile cudaFree and its kin block the host. Only an abort ends that,
// so another thread stands by to call it.
class NcclCommunicator {
 public:
  // `on_abort` runs just before, on whichever thread aborts.
  NcclCommunicator(int gpu, const NcclGroup& group, std::function<void()> on_abort);
  ~NcclCommunicator();
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  // These two throw AllReduce::Broken.
  void sum(void* data, size_t count, ncclDataType_t type, cudaStream_t stream);
  void check();

  void abort();  // does not wait

 private:
  void watch(const std::stop_token& stop, double stall_seconds);
  ncclComm_t handle() const;

  int gpu_;
  std::function<void()> on_abort_;
  std::atomic<ncclComm_t> handle_ = nullptr;
  std::mutex mutex_;  // of abort()
  std::future<void> aborted_;
  OwnedEvent summed_ = make_event();
  std::atomic<bool> in_call_ = false;
  std::atomic<int64_t> calls_ = 0;
  std::jthread watchdog_;
};

}  // namespace fastnet::cuda
