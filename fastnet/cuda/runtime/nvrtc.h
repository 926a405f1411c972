#pragma once

// Kernels that are compiled while the program runs.

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <vector>

struct CUfunc_st;
struct CUmod_st;

namespace fastnet::cuda {

// The code of each source for a GPU of this capability (90 for sm_90). It compiles on every core
// and needs no GPU. With a `cache` directory, it looks there first and leaves what it compiles; a
// damaged or unwritable cache costs only time. Blocks.
std::vector<std::string> compile_sources(const std::vector<std::string>& sources, int capability,
                                         const std::string& cache);

// One kernel of compiled code, on the current GPU.
class LoadedKernel {
 public:
  LoadedKernel(const std::string& code, const char* name);

  // The kernel's arguments are all pointers.
  void launch(unsigned blocks, unsigned threads, std::vector<const void*> arguments,
              cudaStream_t stream) const;

 private:
  std::unique_ptr<CUmod_st, void (*)(CUmod_st*)> module_;
  CUfunc_st* function_ = nullptr;
};

}  // namespace fastnet::cuda
