#include <map>
#include <tuple>

#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/muon.h"
#include "fastnet/cuda/kernels/update_arguments.cuh"

namespace fastnet::cuda {
namespace {

using op::Hyperparameters;
using Run = MuonUpdate::Run;

// Each of Muon's blocks is blockIdx.y, and is shared out over this many thread blocks.
constexpr int kParts = 128;
constexpr int kPadding = 16;  // suits tensor cores, and keeps each matrix aligned to 512 bytes

// Calls body(place in the flat buffer, place in the GEMMs' memory) for this thread's elements.
template <class Body>
__device__ void for_each_element(const Run& run, Body body) {
  const auto columns = static_cast<unsigned>(run.columns);
  const auto size = static_cast<unsigned>(run.rows * run.columns);
  for (unsigned i = blockIdx.x * kThreads + threadIdx.x; i < size; i += kParts * kThreads) {
    body(run.offset + int64_t{blockIdx.y} * size + i,
         blockIdx.y * run.padded_size + i / columns * run.pitch + i % columns);
  }
}

// A block has kParts sums for its direction, and then as many for its weights.
__device__ float* partial_sums(const Run& run) {
  return run.partial_sums + blockIdx.y * 2 * kParts;
}

__device__ float total(const float* sums) {
  return block_sum(kParts, [=](int64_t i) { return sums[i]; });
}

template <class T>
__global__ void momentum_kernel(UpdateArguments u, Hyperparameters h, Run run) {
  if (!isfinite(u.squared_norm())) return;
  const float clip = clip_factor(u.squared_norm(), u.clip_norm);
  float x_squares = 0;
  float w_squares = 0;
  for_each_element(run, [&](int64_t at, int64_t padded) {
    const float g = clip * static_cast<float>(static_cast<const T*>(u.gradient)[at]);
    const float x = op::muon_direction(h, g, u.m[at]);
    static_cast<T*>(run.x)[padded] = static_cast<T>(x);
    x_squares += x * x;
    if (run.renormalize) w_squares += u.w[at] * u.w[at];
  });
  const auto add = [](float a, float b) { return a + b; };
  x_squares = block_reduce(x_squares, add);
  w_squares = block_reduce(w_squares, add);
  if (threadIdx.x != 0) return;
  partial_sums(run)[blockIdx.x] = x_squares;
  partial_sums(run)[kParts + blockIdx.x] = w_squares;
}

// The GEMMs run even if the update is rejected. They then get zeros, which keep the padding finite.
template <class T>
__global__ void normalize_kernel(UpdateArguments u, Run run) {
  const float norm = sqrtf(total(partial_sums(run))) + op::NewtonSchulz::eps;
  const bool rejected = !isfinite(u.squared_norm());
  T* x = static_cast<T*>(run.x);
  for_each_element(run, [&](int64_t /*at*/, int64_t padded) {
    x[padded] = static_cast<T>(rejected ? 0.0F : static_cast<float>(x[padded]) / norm);
  });
}

template <class T>
__global__ void step_kernel(UpdateArguments u, Hyperparameters h, Run run) {
  if (!isfinite(u.squared_norm())) return;
  const auto rows = static_cast<float>(run.rows);
  const float rescale =
      run.renormalize ? op::muon_renormalization(rows, total(partial_sums(run) + kParts)) : 1.0F;
  const float tall = op::muon_scale(rows, static_cast<float>(run.columns));
  for_each_element(run, [&](int64_t at, int64_t padded) {
    const auto x = static_cast<float>(static_cast<const T*>(run.result)[padded]);
    u.w[at] = op::muon(h, rescale * u.w[at], tall * x);
  });
}

}  // namespace

MuonUpdate::MuonUpdate(Device& device, Libraries& libraries, const ParamLayout& params,
                       Bucket bucket, DType type)
    : type_(type) {
  std::map<std::tuple<int64_t, int64_t, int>, std::vector<size_t>> by_shape;
  for (size_t p = 0; p < params.params().size(); ++p) {
    const ParamInfo& param = params.params()[p];
    const Method& method = param.learning.method;
    if (method.kind != Method::Kind::muon || param.frozen || param.offset < bucket.begin ||
        param.offset >= bucket.end) {
      continue;
    }
    const int64_t columns = param.row.size();
    const auto add = [&](int64_t first_row, int64_t blocks, int64_t rows) {
      if (blocks == 0 || rows == 0) return;
      const int64_t pitch = round_up<int64_t>(columns, kPadding);
      const int64_t height = round_up<int64_t>(rows, kPadding);
      by_shape[{height, pitch, method.ns_steps}].push_back(runs_.size());
      runs_.push_back({p, param.offset + first_row * columns, blocks, rows, columns,
                       method.renormalize, pitch, height * pitch});
    };
    const int64_t left_over = param.rows % param.block_rows();
    add(0, param.rows / param.block_rows(), param.block_rows());
    add(param.rows - left_over, 1, left_over);
  }
  if (runs_.empty()) return;

  const auto allocate = [&](size_t bytes) {
    return memory_.emplace_back(device.allocate(bytes)).data();
  };

  for (const auto& [shape, members] : by_shape) {
    const auto [rows, columns, steps] = shape;
    int64_t count = 0;
    for (const size_t member : members) count += runs_[member].blocks;
    const size_t block_bytes = rows * columns * size_of(type);
    const size_t square_bytes = rows * rows * size_of(type);
    const size_t sums_bytes = 2 * kParts * sizeof(float);
    std::byte* x = allocate(count * (2 * block_bytes + 2 * square_bytes + sums_bytes));
    std::byte* workspace = allocate(NewtonSchulzBatch::kWorkspaceBytes);
    std::byte* spare = x + count * block_bytes;
    std::byte* gram = spare + count * block_bytes;
    std::byte* polynomial = gram + count * square_bytes;
    std::byte* sums = polynomial + count * square_bytes;
    groups_.push_back(
        {std::make_unique<NewtonSchulzBatch>(libraries.cublas(), count, rows, columns, type),
         {x, spare, gram, polynomial, workspace},
         steps});
    int64_t first = 0;
    for (const size_t member : members) {
      Run& run = runs_[member];
      run.x = x + first * block_bytes;
      run.result = (steps % 2 == 0 ? x : spare) + first * block_bytes;
      run.partial_sums = reinterpret_cast<float*>(sums + first * sums_bytes);
      first += run.blocks;
    }
  }
  iterations_ = capture_iterations();
}

OwnedGraph MuonUpdate::capture_iterations() const {
  const OwnedStream first = make_stream(Priority::high);
  // A library sets itself up on a first call, which a capture forbids.
  for (const Group& group : groups_) group.iteration->run(group.memory, 1, first.get());
  FASTNET_CUDA(cudaStreamSynchronize(first.get()));

  std::vector<OwnedStream> streams;
  for (size_t i = 0; i < groups_.size(); ++i) streams.push_back(make_stream(Priority::high));
  const OwnedEvent event = make_event();
  const auto follow = [&](const OwnedStream& later, const OwnedStream& earlier) {
    FASTNET_CUDA(cudaEventRecord(event.get(), earlier.get()));
    FASTNET_CUDA(cudaStreamWaitEvent(later.get(), event.get()));
  };
  return capture(first.get(), [&] {
    for (const OwnedStream& stream : streams) follow(stream, first);
    for (size_t i = 0; i < groups_.size(); ++i) {
      groups_[i].iteration->run(groups_[i].memory, groups_[i].steps, streams[i].get());
      follow(first, streams[i]);
    }
  });
}

void MuonUpdate::apply(const Update& update, const std::vector<Hyperparameters>& all,
                       cudaStream_t stream) const {
  const UpdateArguments u(update);
  const auto grid = [](const Run& run) { return dim3(kParts, static_cast<unsigned>(run.blocks)); };
  with_type(type_, [&]<class T>(T) {
    for (const Run& run : runs_) {
      momentum_kernel<T><<<grid(run), kThreads, 0, stream>>>(u, all[run.param], run);
      normalize_kernel<T><<<grid(run), kThreads, 0, stream>>>(u, run);
    }
    if (iterations_) FASTNET_CUDA(cudaGraphLaunch(iterations_.get(), stream));
    for (const Run& run : runs_) {
      step_kernel<T><<<grid(run), kThreads, 0, stream>>>(u, all[run.param], run);
    }
  });
}

}  // namespace fastnet::cuda
