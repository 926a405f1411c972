#pragma once

// The GPU back end. This header needs no CUDA, and works in a build without it.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/graph/backend.h"

namespace fastnet::cuda {

struct Gpu {
  int index = 0;  // among those that this process can see
  std::string name;
  std::string uuid;  // the same in every process, whatever each can see
  size_t total_bytes = 0;
  int capability = 0;      // 90 for sm_90
  bool exclusive = false;  // only one process at a time may use it
};

inline constexpr const char* kExclusiveAdvice =
    "in exclusive-process compute mode a master cannot share a GPU with a worker; start one rank "
    "for each GPU, or use --mode sync, NVIDIA's MPS, or `nvidia-smi -c DEFAULT`";

struct GpuSurvey {
  std::vector<Gpu> gpus;  // those that fastnet can use
  std::string why_none;   // the reason, if there is none
};

// Creates no CUDA context, so it may be called before a GPU is chosen.
GpuSurvey find_gpus();

// Briefly creates a context on that GPU: call it before make_backend().
size_t free_bytes(int gpu_index);

// Makes the GPU current in this thread. One per process, made before MPI_Init.
std::unique_ptr<Backend> make_backend(int gpu_index);

// Compiles a program's generated kernels for a GPU of this kind, which need not be here, into the
// `cache` directory if one is given. Returns how many differ, or nothing in a build without CUDA.
std::optional<size_t> precompile(Program program, const CompileOptions& options, int capability,
                                 int multiprocessors, const std::string& cache);

}  // namespace fastnet::cuda
