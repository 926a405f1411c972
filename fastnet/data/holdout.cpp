#include "fastnet/data/holdout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "fastnet/core/checksum.h"
#include "fastnet/core/random.h"

namespace fastnet::data {
namespace {

constexpr uint64_t kSeed = mix(0, "holdout");
constexpr size_t kProbes = 16;

std::vector<int64_t> key_hashes(const Split& split) {
  std::vector<int64_t> hashes(split.size);
  for (uint32_t i = 0; i < split.size; ++i) {
    hashes[i] = static_cast<int64_t>(mix(kSeed, split.images->key(i)) >> 1);
  }
  return hashes;
}

// -1 for an image that cannot be read.
int64_t content_hash(const ImageSource& images, size_t image) {
  try {
    if (!images.shape()) return checksum(images.encoded(image));
    Image scratch;
    const ImageView view = images.read(image, *images.shape(), scratch);
    return checksum(
        {reinterpret_cast<const char*>(view.pixels), static_cast<size_t>(view.shape.size())});
  } catch (const DamagedImage&) {
    return -1;
  }
}

size_t held_count(size_t images, double share) {
  const auto wanted = static_cast<size_t>(std::lround(share * static_cast<double>(images)));
  return images == 0 ? 0 : std::min(std::max<size_t>(wanted, 1), images - 1);
}

Holdout choose_by_key(const Split& all, size_t classes, double share) {
  const std::vector<int64_t> hashes = key_hashes(all);
  std::vector<std::vector<int64_t>> by_class(classes);
  for (uint32_t i = 0; i < all.size; ++i) by_class[all.labels[i]].push_back(hashes[i]);
  Holdout holdout;
  for (std::vector<int64_t>& members : by_class) {
    std::ranges::sort(members);
    const size_t held = held_count(members.size(), share);
    // A file that is listed twice stays on one side.
    holdout.bounds.push_back(held == 0 ? -1 : std::min(members[held - 1], members.back() - 1));
  }
  const size_t probes = std::min<size_t>(kProbes, all.size);
  for (size_t i = 0; i < probes; ++i) {
    const size_t image = i * all.size / probes;
    holdout.probes.insert(holdout.probes.end(), {hashes[image], content_hash(*all.images, image)});
  }
  return holdout;
}

// Data rules 1 draw by position, so that adding an image changes the whole choice.
std::pair<Split, Split> divide_by_position(const Split& all, size_t classes, double share) {
  std::vector<std::vector<uint32_t>> members(classes);
  for (uint32_t i = 0; i < all.size; ++i) members[all.labels[i]].push_back(i);
  std::vector<uint32_t> train;
  std::vector<uint32_t> test;
  Random random(kSeed);
  for (std::vector<uint32_t>& images : members) {
    for (size_t held = held_count(images.size(), share); held > 0; --held) {
      std::swap(images[random.below(images.size())], images.back());
      test.push_back(images.back());
      images.pop_back();
    }
    train.insert(train.end(), images.begin(), images.end());
  }
  std::ranges::sort(train);
  std::ranges::sort(test);
  return {subset(all, std::move(train)), subset(all, std::move(test))};
}

}  // namespace

void hold_out(DataSet& data, double share, const std::string& path, int rules) {
  const Split all = std::move(data.train);
  if (rules == 1) {
    data.holdout.emplace();
    std::tie(data.train, data.test) = divide_by_position(all, data.classes.size(), share);
  } else {
    data.holdout = choose_by_key(all, data.classes.size(), share);
    data.train = held_part(*data.holdout, all, /*held=*/false);
    data.test = held_part(*data.holdout, all, /*held=*/true);
  }
  if (data.test.size == 0) {
    throw InputError(
        path + ": has no test split, and no class has a second image to hold out; add images");
  }
  data.test.origin = "the images held out of " + all.origin;
  data.notes.insert(
      data.notes.begin(),
      fmt::format("{} has no test split, so {} of its {} images are held out, the same "
                  "in every run (--holdout {})",
                  path, data.test.size, all.size, share));
}

bool is_taken_from(const Holdout& holdout, const Split& all) {
  const std::vector<int64_t> hashes = key_hashes(all);
  size_t same = 0;
  for (size_t i = 0; i + 1 < holdout.probes.size(); i += 2) {
    const size_t image = std::ranges::find(hashes, holdout.probes[i]) - hashes.begin();
    if (image < hashes.size() && content_hash(*all.images, image) == holdout.probes[i + 1]) ++same;
  }
  // One blank image of the same name could be chance.
  return same >= 2;
}

Split held_part(const Holdout& holdout, const Split& all, bool held) {
  const std::vector<int64_t> hashes = key_hashes(all);
  std::vector<uint32_t> chosen;
  for (uint32_t i = 0; i < all.size; ++i) {
    if ((hashes[i] <= holdout.bounds.at(all.labels[i])) == held) chosen.push_back(i);
  }
  return subset(all, std::move(chosen));
}

}  // namespace fastnet::data
