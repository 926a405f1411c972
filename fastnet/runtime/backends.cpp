#include "fastnet/runtime/backends.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "fastnet/core/error.h"
#include "fastnet/core/format.h"
#include "fastnet/cpu/backend.h"
#include "fastnet/cuda/backend.h"
#include "fastnet/dist/placement.h"

namespace fastnet {
namespace {

struct NamedPass {
  std::string_view name;
  bool Passes::*enabled;
};

constexpr auto kPasses = std::to_array<NamedPass>({{"pool-first", &Passes::pool_first},
                                                   {"fuse", &Passes::fuse},
                                                   {"fuse-norm", &Passes::fuse_norm},
                                                   {"fold-norm", &Passes::fold_norm},
                                                   {"share-norm", &Passes::share_norm},
                                                   {"mask-bits", &Passes::mask_bits},
                                                   {"depthwise", &Passes::depthwise},
                                                   {"wgmma", &Passes::wgmma},
                                                   {"fold-input", &Passes::fold_input},
                                                   {"side-streams", &Passes::side_streams},
                                                   {"reuse-memory", &Passes::reuse_memory},
                                                   {"capture", &Passes::capture},
                                                   {"winograd", &Passes::winograd}});

constexpr std::string_view kNumberedGpu = "cuda:";

const cuda::Gpu& choose_gpu(const std::string& device, const std::vector<cuda::Gpu>& gpus,
                            const dist::Seat& seat) {
  if (!device.starts_with(kNumberedGpu)) {
    const auto free_bytes = [&gpus](int i) -> size_t {
      try {
        return cuda::free_bytes(gpus[i].index);
      } catch (const Error&) {
        return 0;  // full, or held exclusively by another process
      }
    };
    const int count = static_cast<int>(gpus.size());
    const bool some_share = count > 1 && seat.local_size > count;
    return gpus[dist::place_on_gpu(some_share ? dist::in_rank_order(seat) : seat, count,
                                   free_bytes)];
  }
  int index = 0;
  from_text("--device " + device, device.substr(kNumberedGpu.size()), index);
  const auto found = std::ranges::find(gpus, index, &cuda::Gpu::index);
  if (found == gpus.end()) {
    throw InputError(fmt::format(
        "--device {}: there is no such GPU among the {} usable; `fastnet doctor` lists them",
        device, gpus.size()));
  }
  return *found;
}

// OpenMP ends the process if it cannot start a thread, whereas this throws.
void check_threads_can_start(int count) {
  std::vector<std::jthread> threads;
  for (int i = 1; i < count; ++i) threads.emplace_back([] {});
}

Precision choose_precision(const std::string& name, Backend& backend) {
  if (name == "auto") {
    const bool fast = backend.device().is_gpu() && backend.supports(Precision::bf16);
    return fast ? Precision::bf16 : Precision::fp32;
  }
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16}) {
    if (name != to_string(precision)) continue;
    if (backend.supports(precision)) return precision;
    throw InputError(fmt::format("--precision {}: {} does not have it; pass --precision auto", name,
                                 backend.device().description()));
  }
  throw InputError(fmt::format("--precision {}: choose auto, fp32, tf32 or bf16", name));
}

}  // namespace

bool wants_gpu(const ComputeOptions& options) {
  const std::string& device = options.device;
  if (device == "auto") return !cuda::find_gpus().gpus.empty();
  if (device == "cpu") return false;
  if (device == "cuda" || device.starts_with(kNumberedGpu)) return true;
  throw InputError(fmt::format("--device {}: choose auto, cpu, cuda or cuda:K", device));
}

OpenedBackend open_backend(const ComputeOptions& options, const dist::Seat& seat) {
  constexpr int kMaxThreads = 1024;
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw InputError(fmt::format("--threads {}: choose 0 to {}", options.threads, kMaxThreads));
  }
  if (!wants_gpu(options)) {
    check_threads_can_start(options.threads);
    return {.backend = cpu::make_backend(options.threads),
            .why_no_gpu = options.device == "auto" ? cuda::find_gpus().why_none : ""};
  }
  const cuda::GpuSurvey survey = cuda::find_gpus();
  if (survey.gpus.empty()) {
    throw InputError(fmt::format("--device {}: no GPU can be used ({}); pass --device cpu",
                                 options.device, survey.why_none));
  }
  const cuda::Gpu& gpu = choose_gpu(options.device, survey.gpus, seat);
  return {.backend = cuda::make_backend(gpu.index), .gpu_uuid = gpu.uuid};
}

CompileOptions compile_options(const ComputeOptions& options, Backend& backend) {
  CompileOptions result{.precision = choose_precision(options.precision, backend),
                        .deterministic = options.deterministic};
  for (const std::string& name : options.disabled_passes) {
    const auto* pass = std::ranges::find(kPasses, name, &NamedPass::name);
    if (pass == kPasses.end()) {
      throw InputError(
          fmt::format("--disable-pass {}: choose from {}", name, fmt::join(pass_names(), ", ")));
    }
    result.passes.*pass->enabled = false;
  }
  return result;
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  names.reserve(kPasses.size());
  for (const NamedPass& pass : kPasses) names.emplace_back(pass.name);
  return names;
}

std::string to_string(Precision precision) {
  switch (precision) {
    case Precision::tf32: return "tf32";
    case Precision::bf16: return "bf16";
    default: return "fp32";
  }
}

}  // namespace fastnet
