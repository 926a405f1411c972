#include "fastnet/train/data_identity.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>

#include "fastnet/config/job_spec.h"
#include "fastnet/core/checksum.h"
#include "fastnet/core/log.h"

namespace fastnet::training {
namespace {

// Nothing if the image is damaged.
std::optional<uint32_t> checksum_of(const data::Split& split, int64_t id, uint32_t so_far = 0) {
  try {
    data::Image scratch;
    const data::ImageView view = split.images->read(split.image(id), {}, scratch);
    return checksum(std::string_view(reinterpret_cast<const char*>(view.pixels), view.shape.size()),
                    so_far);
  } catch (const data::DamagedImage&) {
    return std::nullopt;
  }
}

// Of a few images, spread evenly, since reading them all may take hours.
int64_t pixel_fingerprint(const data::Split& split) {
  const int64_t count = std::min<int64_t>(split.size, split.images->shape() ? 256 : 16);
  uint32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum = checksum_of(split, i * split.size / count, sum).value_or(sum);
  }
  return sum;
}

void forget_mended(const data::Split& split, std::set<int64_t>& ids) {
  std::erase_if(ids, [&split](int64_t id) { return id >= split.size || checksum_of(split, id); });
}

}  // namespace

void identify_data(const data::DataSet& data, Progress& progress) {
  const int64_t pixels = pixel_fingerprint(data.train);
  if (progress.pixel_fingerprint.value_or(pixels) != pixels) {
    log::warn(
        "the training images have the same labels as before, but other pixels; the run goes on "
        "with them, and keeps its mean image");
  }
  progress.pixel_fingerprint = pixels;
  progress.data_fingerprint = fingerprint(data);
  progress.image_shape = data.image_shape ? to_string(*data.image_shape) : "";
  forget_mended(data.train, progress.skipped_train);
  forget_mended(data.test, progress.skipped_test);
}

}  // namespace fastnet::training
