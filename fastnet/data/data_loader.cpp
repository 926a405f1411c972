#include <fmt/core.h>

#include <algorithm>

#include "fastnet/data/loaders.h"
#include "fastnet/data/views.h"

namespace fastnet::data {
namespace {

size_t default_resident_bytes(const Device& device) {
  // On the CPU each rank would hold a copy of its own, and streaming costs next to nothing.
  constexpr size_t kMostOnCpu = size_t{512} << 20;
  const size_t share = device.free_bytes() / 4;
  return device.is_gpu() ? share : std::min(share, kMostOnCpu);
}

}  // namespace

GpuLoading parse_gpu_loading(const std::string& name) {
  if (name == "auto") return GpuLoading::automatic;
  if (name == "on") return GpuLoading::on;
  if (name == "off") return GpuLoading::off;
  throw InputError("--gpu-loading " + name + ": choose auto, on or off");
}

void check_request(const Split& split, int batch_size, std::span<const uint32_t> ids) {
  if (ids.size() > static_cast<size_t>(batch_size) ||
      std::ranges::any_of(ids, [&](uint32_t id) { return id >= split.size; })) {
    throw Error(
        fmt::format("a batch must be at most {} of the {} samples; do all ranks see the "
                    "same data?",
                    batch_size, split.size));
  }
}

std::unique_ptr<DataLoader> make_image_loader(const Split& split,
                                              const Preprocessing& preprocessing, Device& device,
                                              const LoaderOptions& options) {
  check_input(split, preprocessing.input);
  Preprocessing plan = preprocessing;
  if (!options.training) {
    plan.padding = 0;
    plan.augmentation = {options.multiview ? Augmentation::Crop::random
                                           : Augmentation::Crop::centre};
  }
  const Augmentation::Crop crop = plan.augmentation.crop;
  const Shape stored = crop == Augmentation::Crop::random ? padded_frame(plan) : plan.input;
  const bool fits = split.images->size() * stored.size() <=
                    options.resident_bytes.value_or(default_resident_bytes(device));
  if (fits && crop != Augmentation::Crop::resized) {
    return make_resident_loader(split, plan, stored, device, options);
  }
  return make_streaming_loader(split, plan, device, options);
}

}  // namespace fastnet::data
