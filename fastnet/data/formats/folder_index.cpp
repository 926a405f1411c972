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

struct Probe {
  std::optional<Shape> shape;  // if they agree; it is grey only if all of them are
  PixelSurvey survey;
};

// Decodes an even sample. It is larger if the range of the values has to be found.
Probe probe(const ImageSource& images) {
  constexpr size_t kUsual = 64;
  constexpr size_t kDeep = 512;
  Probe result;
  bool sizes_differ = false;
  Image image;
  const auto look_at = [&](size_t count) {
    for (size_t i = 0; i < count; ++i) {
      try {
        decode_image(images.encoded(i * images.size() / count), "",
                     sizes_differ ? Shape{} : kFullSize, image, {.survey = &result.survey});
      } catch (const DamagedImage&) {
        continue;  // training names and counts it
      }
      if (count > kUsual) continue;
      Shape& common = result.shape ? *result.shape : result.shape.emplace(image.shape);
      common.channels = std::max(common.channels, image.shape.channels);
      sizes_differ =
          sizes_differ || common.height != image.shape.height || common.width != image.shape.width;
    }
  };
  look_at(std::min(images.size(), kUsual));
  if (result.survey.deep_images > 0 && images.size() > kUsual)
    look_at(std::min(images.size(), kDeep));
  if (sizes_differ) result.shape.reset();
  try {
    if (result.survey.images == 0) images.read(0, {}, image);
  } catch (const DamagedImage& error) {
    throw InputError(fmt::format("{}; nor could any other of {} images be read", error.what(),
                                 std::min(images.size(), kUsual)));
  }
  return result;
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
    out.put_text(files->folder);
  }
  return out.bytes();
}

FolderIndex deserialize_index(const std::string& bytes) {
  ByteReader in(bytes, "the list of files sent by another rank");
  const auto files = [&] {
    return FileList{std::string(in.get_text()), in.get_list<int32_t>(), std::string(in.get_text())};
  };
  return {in.get_texts(), files(), files()};
}

DataSet indexed_data(std::string format, const std::string& root, FolderIndex index,
                     const DataOptions& options) {
  DataSet data{.format = std::move(format), .index = serialize(index)};
  data.classes = std::move(index.classes);
  data.notes = std::move(index.notes);
  data.warnings = std::move(index.warnings);
  const Probe seen = probe(*file_source(root + index.train.folder + "/", index.train.names));
  data.image_shape = seen.shape;
  // Larger images of one size are photographs from one camera, rather than a network's input.
  constexpr int kLargestReadyMadeSide = 256;
  if (seen.shape && std::max(seen.shape->height, seen.shape->width) <= kLargestReadyMadeSide) {
    data.input = seen.shape;
  }
  data.pixel_rules = options.rules == 1 ? options.pixel_rules
                                        : seen.survey.choose(options.pixel_rules, data.notes);
  const auto to_split = [&](FileList& files) {
    const std::string folder = root + files.folder;
    return make_split(file_source(folder + "/", std::move(files.names), data.pixel_rules),
                      std::move(files.labels), folder);
  };
  data.train = to_split(index.train);
  if (!index.test.labels.empty()) data.test = to_split(index.test);
  return data;
}

}  // namespace fastnet::data
