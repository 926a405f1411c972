// NCCL for ranks on one machine. A sum is a copy to the host, a host function that meets the other
// ranks in a shared file, and a copy back. So it holds its stream up as NCCL's kernel does.

#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <utility>

#include "fastnet/core/bfloat16.h"
#include "tests/mock_cuda/settings.h"

namespace fastnet::mock {

constexpr int kMostRanks = 16;
constexpr size_t kChunk = 1 << 18;

struct Meeting {
  std::atomic<int64_t> arrivals;
  std::atomic<int> aborts;
  std::array<std::array<float, kChunk>, kMostRanks> values;
};

}  // namespace fastnet::mock

using namespace fastnet::mock;

struct ncclComm {  // NOLINT(readability-identifier-naming)
  // An all-reduce of one buffer, which is used again at every step.
  struct Sum {
    ncclComm* communicator;
    size_t count;
    bool is_bf16;
    void* pinned;

    float get(size_t i) const {
      return is_bf16 ? fastnet::bfloat16::to_float(static_cast<uint16_t*>(pinned)[i])
                     : static_cast<float*>(pinned)[i];
    }
    void set(size_t i, float value) const {
      if (is_bf16) static_cast<uint16_t*>(pinned)[i] = fastnet::bfloat16::from_float(value);
      if (!is_bf16) static_cast<float*>(pinned)[i] = value;
    }
  };

  // Returns false once this rank has aborted.
  bool barrier() {
    ++meeting->arrivals;
    for (expected += size; meeting->arrivals < expected && !aborted;) usleep(200);
    return !aborted;
  }

  void run(const Sum& sum) {
    for (size_t begin = 0; begin < sum.count && !aborted; begin += kChunk) {
      const size_t count = std::min(kChunk, sum.count - begin);
      for (size_t i = 0; i < count; ++i) meeting->values[rank][i] = sum.get(begin + i);
      if (!barrier()) return;
      for (size_t i = 0; i < count; ++i) {
        float total = 0;
        for (int other = 0; other < size; ++other) total += meeting->values[other][i];
        sum.set(begin + i, total);
      }
      barrier();
    }
  }

  Meeting* meeting;
  int rank;
  int size;
  int64_t expected = 0;
  std::atomic<bool> aborted = false;
  std::map<std::pair<const void*, size_t>, Sum> sums{};
};

// NOLINTBEGIN(readability-*): the names are NVIDIA's
extern "C" {

const char* ncclGetErrorString(ncclResult_t) { return "remote process exited"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  ("nccl" + std::to_string(getpid())).copy(id->internal, sizeof(id->internal));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  const int file = open(shared_file(id.internal).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (size > kMostRanks || ftruncate(file, sizeof(Meeting)) != 0) return ncclSystemError;
  void* shared = mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  *communicator = new ncclComm{static_cast<Meeting*>(shared), rank, size};
  (*communicator)->barrier();
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t, ncclComm_t communicator, cudaStream_t stream) {
  const size_t bytes = count * (type == ncclBfloat16 ? 2 : 4);
  // The real one connects at its first call, and blocks the host meanwhile.
  if (communicator->sums.empty() && !communicator->barrier()) return ncclRemoteError;
  ncclComm::Sum& sum = communicator->sums[{from, count}];
  if (sum.pinned == nullptr) {
    sum = {communicator, count, type == ncclBfloat16, nullptr};
    cudaMallocHost(&sum.pinned, bytes);
  }
  const auto run = [](void* argument) {
    const auto& queued = *static_cast<ncclComm::Sum*>(argument);
    queued.communicator->run(queued);
  };
  cudaMemcpyAsync(sum.pinned, from, bytes, cudaMemcpyDefault, stream);
  cudaLaunchHostFunc(stream, run, &sum);
  cudaMemcpyAsync(to, sum.pinned, bytes, cudaMemcpyDefault, stream);
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  const bool noticed = communicator->meeting->aborts > 0 && !setting("MOCK_NCCL_NOTICES").empty();
  *error = noticed ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

// NCCL's manual allows it to wait like this.
ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  communicator->aborted = true;
  ++communicator->meeting->aborts;
  while (communicator->meeting->aborts < communicator->size) usleep(1000);
  return ncclSuccess;
}
}
// NOLINTEND(readability-*)
