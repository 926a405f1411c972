#include "fastnet/data/formats/folder_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "fastnet/core/bytes.h"
#include "fastnet/data/decode/decode.h"
#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/image_files.h"

namespace fastnet::data {
namespace {

void collect_images(const std::string& root, const std::string& folder, int depth,
                    std::vector<std::string>& images) {
  constexpr int kMaxDepth = 8;
  if (depth > kMaxDepth) {
    throw InputError(
        fmt::format("{}/{}: lies deeper than the limit of {} folders; does a link "
                    "lead in a circle?",
                    root, folder, kMaxDepth));
  }
  for (const DirectoryEntry& entry : list_directory(root + "/" + folder)) {
    if (entry.is_directory) {
      collect_images(root, folder + "/" + entry.name, depth + 1, images);
    } else if (has_image_extension(entry.name)) {
      images.push_back(folder + "/" + entry.name);
    }
  }
}

// The size that an even sample of the images has, if they agree. It is grey only if all of them
// are.
std::optional<Shape> probe_shape(const ImageSource& images) {
  const size_t count = std::min<size_t>(images.size(), 64);
  std::optional<Shape> common;
  Image scratch;
  for (size_t i = 0; i < count; ++i) {
    try {
      Shape shape = images.read(i * images.size() / count, kFullSize, scratch).shape;
      if (common && (shape.height != common->height || shape.width != common->width)) return {};
      if (common) shape.channels = std::max(shape.channels, common->channels);
      common = shape;
    } catch (const DamagedImage&) {
      // Training names and counts it.
    }
  }
  return common;
}

}  // namespace

// Formats that we cannot decode are here too, so that such files are named, not lost in silence.
bool has_image_extension(const std::string& name) {
  constexpr std::array kExtensions{".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".bmp",  ".gif",
                                   ".tif", ".tiff", ".webp", ".ppm",  ".pgm", ".heic", ".avif"};
  const std::string lower = lower_case(name);
  return std::ranges::any_of(kExtensions, [&](const char* end) { return lower.ends_with(end); });
}

std::vector<std::string> list_images(const std::string& root, const std::string& folder) {
  std::vector<std::string> images;
  collect_images(root, folder, 1, images);
  return images;
}

std::string serialize(const FolderIndex& index) {
  ByteWriter out;
  out.put_texts(index.classes);
  for (const FileList* files : {&index.train, &index.test}) {
    out.put_text(files->names);
    out.put_list(files->labels);
  }
  return out.bytes();
}

FolderIndex deserialize_index(const std::string& bytes) {
  ByteReader in(bytes, "the list of files sent by another rank");
  const auto files = [&] { return FileList{std::string(in.get_text()), in.get_list<int32_t>()}; };
  return {in.get_texts(), files(), files()};
}

DataSet indexed_data(std::string format, const std::string& root, FolderIndex index) {
  DataSet data{.format = std::move(format), .index = serialize(index)};
  const auto to_split = [&](FileList& files) {
    return make_split(file_source(root + "/", std::move(files.names)), std::move(files.labels),
                      root);
  };
  data.train = to_split(index.train);
  if (!index.test.labels.empty()) data.test = to_split(index.test);
  data.classes = std::move(index.classes);
  data.notes = std::move(index.notes);
  data.image_shape = probe_shape(*data.train.images);
  return data;
}

}  // namespace fastnet::data
