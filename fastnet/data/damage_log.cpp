#include "fastnet/data/damage_log.h"

#include <fmt/core.h>

#include <algorithm>

namespace fastnet::data {
namespace {

// Reading the image again spares workers from sending the reason along with the id.
std::string reason(const ImageSource& images, size_t image) {
  try {
    Image scratch;
    images.read(image, {}, scratch);
    return images.name(image) + ": another rank could not read it";
  } catch (const DamagedImage& error) {
    return error.what();
  }
}

}  // namespace

DamageLog::DamageLog(const DataSet& data, std::optional<int64_t> limit)
    : limit_(limit.value_or(
          std::max<int64_t>(10, (int64_t{data.train.size} + data.test.size) / 100))) {}

std::optional<std::string> DamageLog::add(const Split& split, uint32_t id) {
  if (!names_.insert(split.images->name(split.image(id))).second) return {};
  const std::string cause = reason(*split.images, split.image(id));
  if (count() > limit_) {
    throw InputError(
        fmt::format("{}; that makes {} damaged images, past the limit of {}; mend them or put "
                    "them back, or raise --max-damaged, and resume (removing them makes another "
                    "data set, which takes a new run)",
                    cause, count(), limit_));
  }
  return cause + "; skipped";
}

}  // namespace fastnet::data
