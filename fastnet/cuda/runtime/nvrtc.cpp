#include "fastnet/cuda/runtime/nvrtc.h"

#include <cuda.h>
#include <fmt/core.h>
#include <nvrtc.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <optional>

#include "fastnet/core/checksum.h"
#include "fastnet/core/cores.h"
#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "fastnet/core/random.h"
#include "fastnet/cuda/runtime/dynamic_library.h"
#include "fastnet/cuda/runtime/handles.h"

namespace fastnet::cuda {
namespace {

// The driver is not linked, so that fastnet starts on a machine without one.
struct Driver {
  DynamicLibrary library{"libcuda.so.1"};
  FASTNET_IMPORT(cuGetErrorString);
  FASTNET_IMPORT(cuModuleLoadData);
  FASTNET_IMPORT(cuModuleGetFunction);
  FASTNET_IMPORT(cuModuleUnload);
  FASTNET_IMPORT(cuLaunchKernel);
};

const Driver& driver() {
  static const Driver kDriver;
  if (!kDriver.library.usable()) throw Error("cannot load libcuda.so.1, NVIDIA's driver");
  return kDriver;
}

void check(CUresult status, const char* call) {
  if (status == CUDA_SUCCESS) return;
  const char* cause = nullptr;
  driver().cuGetErrorString(status, &cause);
  throw Error(fmt::format("{} failed: {}", call, cause != nullptr ? cause : "unknown error"));
}

void check(nvrtcResult status, const char* call) {
  if (status == NVRTC_SUCCESS) return;
  throw Error(fmt::format("{} failed: {}", call, nvrtcGetErrorString(status)));
}
#define FASTNET_NVRTC(call) check((call), #call)

// Machine code if NVRTC knows the GPU, and else PTX for the driver to finish.
std::string architecture_for(int capability) {
  int count = 0;
  FASTNET_NVRTC(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  FASTNET_NVRTC(nvrtcGetSupportedArchs(known.data()));
  return std::ranges::count(known, capability) > 0 ? fmt::format("sm_{}", capability)
                                                   : "compute_80";
}

std::string compile(const std::string& source, const std::string& architecture) {
  nvrtcProgram program = nullptr;
  FASTNET_NVRTC(nvrtcCreateProgram(&program, source.c_str(), "generated.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, Destroy<nvrtcDestroyProgram>> owner(&program);
  const auto text = [&](auto get_size, auto get) {
    size_t size = 0;
    FASTNET_NVRTC(get_size(program, &size));
    std::string bytes(size, '\0');
    FASTNET_NVRTC(get(program, bytes.data()));
    return bytes;
  };
  const std::string target = "--gpu-architecture=" + architecture;
  std::vector<const char*> options{target.c_str(), "--std=c++17", "--disable-warnings"};
  if (CUDA_VERSION >= 13000) options.push_back("--no-cache");  // we keep our own
  const int count = static_cast<int>(options.size());
  if (nvrtcCompileProgram(program, count, options.data()) != NVRTC_SUCCESS) {
    spdlog::debug("NVRTC was given:\n{}", source);
    throw Error(fmt::format("NVRTC cannot compile a generated kernel: {}",
                            text(nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str()));
  }
  return architecture.starts_with("sm_") ? text(nvrtcGetCUBINSize, nvrtcGetCUBIN)
                                         : text(nvrtcGetPTXSize, nvrtcGetPTX);
}

// A file of the cache is this line, and then the code.
std::string seal(std::string_view code) { return fmt::format("{:08x}\n", checksum(code)); }

std::optional<std::string> find_cached(const std::string& path) {
  constexpr uint64_t kMostBytes = uint64_t{64} << 20;
  try {
    const std::string bytes = read_file(path, kMostBytes);
    std::string code = bytes.substr(bytes.find('\n') + 1);
    if (bytes.starts_with(seal(code))) return code;
  } catch (const Error&) {
    // It was never compiled.
  }
  return std::nullopt;
}

// Ranks may write the same file at once. Each renames its own copy into place.
void keep_cached(const std::filesystem::path& path, const std::string& code) {
  try {
    std::filesystem::create_directories(path.parent_path());
    const std::string aside = fmt::format("{}.{}", path.string(), getpid());
    File(aside, File::Mode::replace).write(seal(code) + code);
    rename_path(aside, path);
  } catch (const std::runtime_error& error) {
    spdlog::debug("a compiled kernel is not cached: {}", error.what());
  }
}

std::string compile_cached(const std::string& source, const std::string& architecture,
                           const std::string& cache) {
  if (cache.empty()) return compile(source, architecture);
  int major = 0;
  int minor = 0;
  FASTNET_NVRTC(nvrtcVersion(&major, &minor));
  const std::string path =
      fmt::format("{}/kernels/{}.{}-{}-{:016x}", cache, major, minor, architecture, mix(0, source));
  if (std::optional<std::string> code = find_cached(path)) return std::move(*code);
  std::string code = compile(source, architecture);
  keep_cached(path, code);
  return code;
}

}  // namespace

std::vector<std::string> compile_sources(const std::vector<std::string>& sources, int capability,
                                         const std::string& cache) {
  std::vector<std::string> codes(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) {
      codes[i] = compile_cached(sources[i], architecture_for(capability), cache);
    }
  };
  std::vector<std::future<void>> threads(
      std::min<size_t>(cores_in_affinity_mask(), sources.size()));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);
  for (std::future<void>& thread : threads) thread.get();
  return codes;
}

LoadedKernel::LoadedKernel(const std::string& code, const char* name)
    : module_(nullptr, [](CUmodule module) { driver().cuModuleUnload(module); }) {
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, code.c_str()), "cuModuleLoadData");
  module_.reset(module);
  check(driver().cuModuleGetFunction(&function_, module, name), "cuModuleGetFunction");
}

void LoadedKernel::launch(unsigned blocks, unsigned threads, std::vector<const void*> arguments,
                          cudaStream_t stream) const {
  std::vector<void*> places(arguments.size());
  std::ranges::transform(arguments, places.begin(),
                         [](const void*& argument) { return &argument; });
  check(driver().cuLaunchKernel(function_, blocks, 1, 1, threads, 1, 1, 0, stream, places.data(),
                                nullptr),
        "cuLaunchKernel");
}

}  // namespace fastnet::cuda
