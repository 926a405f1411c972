#include "fastnet/data/formats/image_finder.h"

#include <algorithm>
#include <filesystem>

#include "fastnet/core/file.h"
#include "fastnet/data/formats/image_tree.h"

namespace fastnet::data {
namespace {

namespace fs = std::filesystem;

// How many of their last steps two paths share, not counting the file's name.
int shared_folders(fs::path one, fs::path other) {
  int count = 0;
  while (true) {
    one = one.parent_path();
    other = other.parent_path();
    if (!one.has_filename() || one.filename() != other.filename()) return count;
    ++count;
  }
}

}  // namespace

std::optional<std::string> ImageFinder::find_by_path(std::string cell) const {
  if (cell.empty() || cell.find('\0') != std::string::npos) return {};
  std::ranges::replace(cell, '\\', '/');
  const auto is_image = [](const std::string& path) {
    return is_file(path) && is_image_file(path);
  };
  if (cell.starts_with('/')) return is_image(cell) ? std::optional(cell) : std::nullopt;
  // The table may lie in annotations/, or have been written from the folder above.
  for (const char* prefix : {"", "../", "../images/"}) {
    if (is_image(folder_ + "/" + prefix + cell)) return prefix + cell;
  }
  return {};
}

void ImageFinder::list() {
  auto& by_stem = by_stem_.emplace();
  const auto add = [&](const std::string& image) {
    by_stem.emplace(fs::path(image).stem(), image);
  };
  ImageTree(folder_).for_each_image(add);
  if (by_stem.empty() && is_directory(folder_ + "/../images")) {
    ImageTree(folder_ + "/../images").for_each_image(add, nullptr, "../images/");
  }
}

std::vector<std::string> ImageFinder::listed() const {
  std::vector<std::string> paths;
  if (!by_stem_) return paths;
  for (const auto& [stem, image] : *by_stem_) paths.push_back(folder_ + "/" + image);
  return paths;
}

std::vector<std::string> ImageFinder::find(std::string cell, SplitRole role) {
  if (auto path = find_by_path(cell)) return {std::move(*path)};
  if (!by_stem_) list();
  std::ranges::replace(cell, '\\', '/');
  const fs::path named(cell);
  std::vector<std::string> best;
  std::tuple<int, bool, bool, bool> best_fit{-1, false, false, false};
  const auto consider = [&](const std::string& image) {
    const std::string folder = fs::path(image).parent_path();
    const std::tuple fit{shared_folders(named, image),
                         role_of(folder) == (role == SplitRole::none ? SplitRole::train : role),
                         role_of(folder) != SplitRole::test, !names_annotations(folder)};
    if (fit > best_fit) best.clear();
    if (fit >= best_fit) best.push_back(image);
    best_fit = std::max(best_fit, fit);
  };
  for (auto [at, end] = by_stem_->equal_range(named.stem()); at != end; ++at) {
    if (fs::path(at->second).filename() == named.filename()) consider(at->second);
  }
  if (best.empty()) {
    for (auto [at, end] = by_stem_->equal_range(named.filename()); at != end; ++at)
      consider(at->second);
  }
  std::ranges::sort(best);
  return best;
}

}  // namespace fastnet::data
