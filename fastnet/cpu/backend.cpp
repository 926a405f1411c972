#include "fastnet/cpu/backend.h"

#include <fmt/core.h>
#include <oneapi/dnnl/dnnl.h>

#include "fastnet/core/cores.h"
#include "fastnet/core/error.h"
#include "fastnet/cpu/device.h"
#include "fastnet/cpu/executor.h"
#include "fastnet/cpu/threads.h"
#include "fastnet/cpu/update.h"

namespace fastnet::cpu {
namespace {

class HostBackend final : public Backend {
 public:
  explicit HostBackend(int threads) : threads_(threads), device_(make_device(threads)) {}

  Device& device() override { return *device_; }
  bool supports(Precision precision) const override { return precision == Precision::fp32; }

  std::string libraries() const override {
    const dnnl_version_t& version = *dnnl_version();
    return fmt::format("oneDNN {}.{}.{}", version.major, version.minor, version.patch);
  }

  std::unique_ptr<Executor> compile(const Program& program,
                                    const CompileOptions& options) override {
    require_support(options.precision);
    return make_executor(*device_, threads_, program, options);
  }

  std::unique_ptr<Updater> make_updater(const ParamLayout& params, Precision precision) override {
    require_support(precision);
    return cpu::make_updater(threads_, params);
  }

 private:
  void require_support(Precision precision) const {
    if (!supports(precision)) throw InputError("the CPU computes in fp32 only; use that, or a GPU");
  }

  int threads_;
  std::unique_ptr<Device> device_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int threads) {
  return std::make_unique<HostBackend>(threads > 0 ? threads : cores_in_affinity_mask());
}

}  // namespace fastnet::cpu
