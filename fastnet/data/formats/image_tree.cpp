#include "fastnet/data/formats/image_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "fastnet/core/file.h"
#include "fastnet/data/decode/decode.h"
#include "parser/text.h"

namespace fastnet::data {
namespace {

using Extensions = std::set<std::string, std::less<>>;

// A file with one of these should decode, and counts as damaged if it does not.
const Extensions kImages{".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".bmp", ".gif",
                         ".tif", ".tiff", ".webp", ".ppm",  ".pgm", ".pbm", ".pnm"};
const Extensions kUnreadImages{".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".svg",
                               ".psd",  ".exr",  ".dng",  ".cr2", ".nef", ".arw", ".nii"};
// Annotations can be as many as the images, so these are not opened.
const Extensions kNoImages{".txt", ".xml", ".json", ".csv", ".npy", ".mat"};

std::string extension_of(const std::string& name) {
  return parser::lower(std::filesystem::path(name).extension().string());
}

}  // namespace

bool is_image_file(const std::string& path) {
  const std::string extension = extension_of(path);
  if (kImages.contains(extension)) return true;
  if (kNoImages.contains(extension)) return false;
  try {
    const File file(path, File::Mode::read);
    std::string start(kSignatureBytes, '\0');
    file.read_at(0, start.data(), start.size());
    // Raw camera files are TIFF files whose first image is a thumbnail.
    const bool raw = kUnreadImages.contains(extension) && (start[0] == 'I' || start[0] == 'M');
    return has_image_signature(start) && !raw;
  } catch (const InputError&) {
    return false;
  }
}

void LeftOut::add(const std::string& path) {
  constexpr size_t kMostKinds = 8;
  std::string extension = extension_of(path);
  const bool is_new = !kinds_.contains(extension) && !kUnreadImages.contains(extension);
  if (is_new && kinds_.size() >= kMostKinds) extension = "";
  Kind& kind = kinds_[extension];
  if (kind.count++ == 0) kind.example = path;
}

void LeftOut::report(std::vector<std::string>& notes, std::vector<std::string>& warnings) const {
  for (const auto& [extension, kind] : kinds_) {
    const bool unread = kUnreadImages.contains(extension);
    const std::string which =
        kind.count == 1 ? kind.example + " is"
                        : fmt::format("{} files such as {} are", kind.count, kind.example);
    (unread ? warnings : notes)
        .push_back(fmt::format(
            "{} left out: {}", which,
            unread ? "that format is not read; add copies as PNG or JPEG" : "not an image"));
  }
}

const std::vector<ImageTree::Entry>& ImageTree::entries() const {
  if (entries_) return *entries_;
  if (depth_ > kMaxDepth) {
    throw InputError(
        fmt::format("{}: lies deeper than the limit of {} folders; does a link lead in a circle?",
                    path_, kMaxDepth));
  }
  std::vector<Entry> entries;
  for (DirectoryEntry& entry : list_directory(path_)) {
    Entry& added = entries.emplace_back(Entry{std::move(entry.name)});
    if (entry.is_directory) {
      added.folder = std::make_unique<ImageTree>(path_ + "/" + added.name, added.name, depth_ + 1);
    } else {
      added.is_image = is_image_file(path_ + "/" + added.name);
    }
  }
  return entries_.emplace(std::move(entries));
}

std::vector<const ImageTree*> ImageTree::folders() const {
  std::vector<const ImageTree*> found;
  for (const Entry& entry : entries()) {
    if (entry.folder && entry.name != "lost+found") found.push_back(entry.folder.get());
  }
  return found;
}

std::vector<const ImageTree*> ImageTree::image_folders() const {
  std::vector<const ImageTree*> found = folders();
  std::erase_if(found, [](const ImageTree* folder) { return !folder->has_images(); });
  return found;
}

size_t ImageTree::loose_images() const {
  return std::ranges::count(entries(), true, &Entry::is_image);
}

bool ImageTree::has_images() const {
  return std::ranges::any_of(entries(), &Entry::is_image) ||
         std::ranges::any_of(folders(), &ImageTree::has_images);
}

size_t ImageTree::count() const {
  size_t total = loose_images();
  for (const ImageTree* folder : folders()) total += folder->count();
  return total;
}

void ImageTree::for_each_image(const std::function<void(const std::string&)>& take,
                               LeftOut* left_out, const std::string& prefix) const {
  for (const Entry& entry : entries()) {
    if (entry.is_image) {
      take(prefix + entry.name);
    } else if (!entry.folder) {
      if (left_out != nullptr) left_out->add(path_ + "/" + entry.name);
    } else if (entry.name != "lost+found") {
      entry.folder->for_each_image(take, left_out, prefix + entry.name + "/");
    }
  }
}

}  // namespace fastnet::data
