#pragma once

// The one place that picks a back end.

#include <memory>
#include <string>
#include <vector>

#include "fastnet/dist/launcher.h"
#include "fastnet/graph/backend.h"

namespace fastnet {

struct ComputeOptions {
  std::string device = "auto";     // auto, cpu, cuda or cuda:K
  std::string precision = "auto";  // auto, fp32, tf32 or bf16
  bool deterministic = false;
  std::vector<std::string> disabled_passes;  // from pass_names()
  int threads = 0;                           // on a CPU; 0 follows the affinity mask
};

struct OpenedBackend {
  std::unique_ptr<Backend> backend;
  std::string gpu_uuid;    // empty on a CPU
  std::string why_no_gpu;  // if `auto` fell back to the CPU
};

// Whether open_backend() would take a GPU. Creates no CUDA context.
bool wants_gpu(const ComputeOptions& options);
OpenedBackend open_backend(const ComputeOptions& options, const dist::Seat& seat = {});

// Fills in the precision, the determinism and the passes; the caller does the rest.
CompileOptions compile_options(const ComputeOptions& options, Backend& backend);

std::vector<std::string> pass_names();
std::string to_string(Precision precision);

}  // namespace fastnet
