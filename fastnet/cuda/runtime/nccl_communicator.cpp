#include "fastnet/cuda/runtime/nccl_communicator.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <utility>

#include "fastnet/core/error.h"
#include "fastnet/cuda/runtime/dynamic_library.h"

namespace fastnet::cuda {
namespace {

struct Nccl {
  DynamicLibrary library{"libnccl.so.2"};
  FASTNET_IMPORT(ncclGetErrorString);
  FASTNET_IMPORT(ncclGetUniqueId);
  FASTNET_IMPORT(ncclCommInitRank);
  FASTNET_IMPORT(ncclAllReduce);
  FASTNET_IMPORT(ncclCommGetAsyncError);
  FASTNET_IMPORT(ncclCommAbort);
};

const Nccl& nccl() {
  static const Nccl kNccl;
  return kNccl;
}

template <class Fault = Error>
void check_nccl(ncclResult_t result, const char* call) {
  if (result == ncclSuccess) return;
  throw Fault(fmt::format("{} failed: {}; NCCL_DEBUG=WARN says more", call,
                          nccl().ncclGetErrorString(result)));
}

// Unlike std::async's, this future can be dropped while the call still blocks.
template <class Call>
auto call_detached(Call call) {
  std::packaged_task task(std::move(call));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

}  // namespace

std::string nccl_obstacle() {
  return nccl().library.usable() ? "" : "libnccl.so.2 cannot be loaded";
}

std::string make_nccl_id() {
  ncclUniqueId id{};
  check_nccl(nccl().ncclGetUniqueId(&id), "ncclGetUniqueId");
  return {id.internal, sizeof(id)};
}

NcclCommunicator::NcclCommunicator(int gpu, const NcclGroup& group, std::function<void()> on_abort)
    : gpu_(gpu), on_abort_(std::move(on_abort)) {
  ncclUniqueId id{};
  std::memcpy(id.internal, group.id.data(), std::min(group.id.size(), sizeof(id)));
  std::future<ncclComm_t> joined = call_detached([gpu, id, size = group.size, rank = group.rank] {
    FASTNET_CUDA(cudaSetDevice(gpu));
    ncclComm_t communicator = nullptr;
    check_nccl(nccl().ncclCommInitRank(&communicator, size, id, rank), "ncclCommInitRank");
    return communicator;
  });
  if (group.patience.wait_for_group) {
    group.patience.wait_for_group([&joined] {
      return joined.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
  }
  handle_ = joined.get();
  watchdog_ = std::jthread([this, seconds = group.patience.stall_seconds](
                               const std::stop_token& stop) { watch(stop, seconds); });
}

// An abort ends this rank's kernels at once, but may then wait for the other ranks.
NcclCommunicator::~NcclCommunicator() {
  watchdog_ = {};
  abort();
  // A fault must reach rank 0 before that takes this rank for silent.
  const std::chrono::milliseconds patience(std::uncaught_exceptions() > 0 ? 500 : 3000);
  if (aborted_.wait_for(patience) == std::future_status::ready) return;
  // It would crash if the exit unloaded CUDA under it, so the exit then skips the libraries.
  on_exit(
      [](int status, void* /*unused*/) {
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
}

void NcclCommunicator::abort() {
  const std::scoped_lock lock(mutex_);
  ncclComm_t communicator = handle_.exchange(nullptr);
  if (communicator == nullptr) return;
  on_abort_();
  aborted_ = call_detached([gpu = gpu_, communicator] {
    cudaSetDevice(gpu);
    nccl().ncclCommAbort(communicator);
  });
}

ncclComm_t NcclCommunicator::handle() const {
  ncclComm_t communicator = handle_;
  if (communicator == nullptr) throw AllReduce::Broken("a sum has outlasted --worker-timeout");
  return communicator;
}

void NcclCommunicator::sum(void* data, size_t count, ncclDataType_t type, cudaStream_t stream) {
  ncclComm_t communicator = handle();
  in_call_ = true;  // the first call blocks until the ranks have connected
  const ncclResult_t result =
      nccl().ncclAllReduce(data, data, count, type, ncclSum, communicator, stream);
  in_call_ = false;
  ++calls_;
  check_nccl<AllReduce::Broken>(result, "ncclAllReduce");
  FASTNET_CUDA(cudaEventRecord(summed_.get(), stream));
}

void NcclCommunicator::check() {
  ncclResult_t result = ncclSuccess;
  check_nccl(nccl().ncclCommGetAsyncError(handle(), &result), "ncclCommGetAsyncError");
  check_nccl<AllReduce::Broken>(result, "an all-reduce");
}

// It counts ticks, so that the time for which a job is suspended does not count.
void NcclCommunicator::watch(const std::stop_token& stop, double stall_seconds) {
  constexpr std::chrono::duration<double> kTick(0.25);
  constexpr double kGraceSeconds = 3;  // a host that is not blocked finds the silent rank first
  cudaSetDevice(gpu_);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  int64_t calls = 0;
  for (double stalled = 0; stalled < stall_seconds + kGraceSeconds;) {
    stopped.wait_for(lock, stop, kTick, [] { return false; });
    if (stop.stop_requested()) return;
    const bool unchanged = std::exchange(calls, calls_.load()) == calls_;
    const bool stuck =
        unchanged && (in_call_ || cudaEventQuery(summed_.get()) == cudaErrorNotReady);
    stalled = stuck ? stalled + kTick.count() : 0;
  }
  abort();
}

}  // namespace fastnet::cuda
