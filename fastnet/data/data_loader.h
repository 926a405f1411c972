#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fastnet/core/batch.h"
#include "fastnet/core/device.h"
#include "fastnet/core/preprocessing.h"
#include "fastnet/data/data_set.h"

namespace fastnet::data {

// Whether a GPU decodes JPEG files and reads packed files itself, when they are streamed.
enum class GpuLoading {
  automatic,  // where it has the hardware for that
  on,         // wherever the libraries work
  off,
};
// "auto", "on" or "off". Any other name is an InputError.
GpuLoading parse_gpu_loading(const std::string& name);

// The centre and the four corners of the frame, each also mirrored.
inline constexpr int kViews = 10;

struct LoaderOptions {
  int batch_size = 128;
  uint64_t seed = 0;
  bool training = false;   // augments; otherwise each image gives its centre
  bool multiview = false;  // in testing, the "epoch" picks one of kViews fixed views instead
  int threads = 0;         // 0 means one for each core in the affinity mask
  // A decoded split up to this size stays on the device. Unset means a quarter of what is free,
  // so make the loader after the executors.
  std::optional<size_t> resident_bytes;
  GpuLoading gpu_loading = GpuLoading::automatic;
  bool balanced = false;  // an epoch draws every class equally often, whatever ids are asked for
};

// An image that was left out of its batch because it does not decode.
struct Skipped {
  uint32_t id = 0;
  std::string reason;  // starts with the file's name
};

// Turns sample ids into batches in device memory. A sample's crop and mirror depend only on the
// seed, the epoch and its id. One thread uses a loader.
class DataLoader {
 public:
  // How many batches are worth announcing ahead.
  static constexpr int kLookahead = 3;

  virtual ~DataLoader() = default;

  // Says that this batch will be fetched after those announced so far, so that it can be decoded
  // and copied while earlier steps run. Optional; never blocks.
  virtual void announce(int64_t epoch, std::span<const uint32_t> ids) = 0;
  // Blocks until the batch is decoded, and makes the main queue wait for its pixels. Batches
  // announced before it and not fetched are dropped. Load it before the next fetch().
  // It lacks the samples in skipped(), so it may even be empty.
  virtual Batch fetch(int64_t epoch, std::span<const uint32_t> ids) = 0;

  virtual std::span<const Skipped> skipped() const = 0;  // by the latest fetch()
  virtual double waited_seconds() const = 0;             // in all, for decoding and reading
  virtual bool resident() const = 0;                     // if so, announcing gains nothing
  virtual std::string method() const = 0;                // for the log: "kept on the device"
};

// The split and the device must outlive the loader.
std::unique_ptr<DataLoader> make_data_loader(const Split& split, const Preprocessing& preprocessing,
                                             Device& device, const LoaderOptions& options);

}  // namespace fastnet::data
