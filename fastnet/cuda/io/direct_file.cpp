// Reading a file straight into device memory with cuFile (GPUDirect Storage).

#include "fastnet/cuda/runtime/device.h"

#ifdef FASTNET_HAS_CUFILE
#include <cufile.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <cstdlib>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "fastnet/cuda/runtime/dynamic_library.h"

namespace fastnet::cuda {
namespace {

struct Cufile {
  DynamicLibrary library{"libcufile.so.0"};
  FASTNET_IMPORT(cuFileDriverOpen);
  FASTNET_IMPORT(cuFileHandleRegister);
  FASTNET_IMPORT(cuFileHandleDeregister);
  FASTNET_IMPORT(cuFileRead);
  CUfileOpError opened = library.usable() ? cuFileDriverOpen().err : CU_FILE_DRIVER_NOT_INITIALIZED;
};

const Cufile& cufile() {
  static const Cufile functions;
  return functions;
}

void require(CUfileOpError status, const char* call) {
  if (status == CU_FILE_SUCCESS) return;
  throw Error(fmt::format("{} failed: {}", call, cufileop_status_error(status)));
}

void deregister_file(CUfileHandle_t handle) { cufile().cuFileHandleDeregister(handle); }

class RegisteredFile final : public DirectFile {
 public:
  RegisteredFile(int gpu, const std::string& path) : gpu_(gpu), file_(path, File::Mode::read) {
    // A file system that refuses O_DIRECT is still read, in cuFile's compatibility mode.
    if (fcntl(file_.descriptor(), F_SETFL, O_DIRECT) != 0) fcntl(file_.descriptor(), F_SETFL, 0);
    CUfileDescr_t description{.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD,
                              .handle = {.fd = file_.descriptor()}};
    CUfileHandle_t handle = nullptr;
    require(cufile().cuFileHandleRegister(&handle, &description).err, "cuFileHandleRegister");
    handle_.reset(handle);
  }

  void read(void* device_memory, uint64_t offset, size_t bytes) override {
    FASTNET_CUDA(cudaSetDevice(gpu_));
    const ssize_t result =
        cufile().cuFileRead(handle_.get(), device_memory, bytes, static_cast<off_t>(offset), 0);
    if (result != static_cast<ssize_t>(bytes)) {
      throw Error(fmt::format("{}: cuFileRead gave {} for {} bytes at {}; try --gpu-loading off",
                              file_.path(), result, bytes, offset));
    }
  }

 private:
  int gpu_;
  File file_;
  Owner<CUfileHandle_t, deregister_file> handle_;
};

}  // namespace

std::unique_ptr<DirectFile> GpuDevice::open_direct(const std::string& path, bool even_if_slow) {
  // Without this driver cuFile goes through the host, more slowly than we do.
  if (!even_if_slow && !is_directory("/proc/driver/nvidia-fs")) return nullptr;
  FASTNET_CUDA(cudaSetDevice(gpu_));
  // It would do the same, silently, on a file system that the driver cannot read directly.
  if (!even_if_slow) setenv("CUFILE_ALLOW_COMPAT_MODE", "false", 0);
  try {
    if (!cufile().library.usable()) throw Error("libcufile.so.0 was not found");
    require(cufile().opened, "cuFileDriverOpen");
    return std::make_unique<RegisteredFile>(gpu_, path);
  } catch (const Error& error) {
    spdlog::warn("{}: is read without cuFile: {}", path, error.what());
    return nullptr;
  }
}

}  // namespace fastnet::cuda

#else

std::unique_ptr<fastnet::DirectFile> fastnet::cuda::GpuDevice::open_direct(
    const std::string& /*path*/, bool /*even_if_slow*/) {
  return nullptr;
}

#endif
