#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "fastnet/core/bytes.h"
#include "fastnet/core/checksum.h"
#include "fastnet/core/file.h"
#include "fastnet/data/decode/conversion.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/packed.h"
#include "fastnet/data/packed_layout.h"

namespace fastnet::data {
namespace {

class PackedSource final : public ImageSource {
 public:
  PackedSource(std::string path, const char* split, std::shared_ptr<const MappedFile> file,
               std::string_view images, Shape shape, std::vector<uint32_t> checksums)
      : path_(std::move(path)),
        split_(split),
        file_(std::move(file)),
        images_(images),
        shape_(shape),
        checksums_(std::move(checksums)),
        verified_(checksums_.size()) {}

  size_t size() const override { return checksums_.size(); }
  std::optional<Shape> shape() const override { return shape_; }
  std::string name(size_t image) const override {
    return fmt::format("{} ({} image {})", path_, split_, image);
  }

  ImageView read(size_t image, Shape /*enough*/, Image& /*scratch*/) const override {
    file_->check_unchanged();
    const size_t stride = packed_stride(shape_);
    const std::string_view bytes = images_.substr(image * stride, stride);
    // A checksum takes several times as long as the copy that follows it.
    if (!verified_[image]) {
      if (checksum(bytes) != checksums_[image])
        throw DamagedImage(name(image) + ": does not match its checksum");
      verified_[image] = true;
    }
    return {reinterpret_cast<const uint8_t*>(bytes.data()), shape_};
  }

  std::optional<FilePlace> place(size_t image) const override {
    return FilePlace{path_, images_.data() - file_->bytes().data() + image * packed_stride(shape_)};
  }

 private:
  std::string path_;
  const char* split_;
  std::shared_ptr<const MappedFile> file_;
  std::string_view images_;
  Shape shape_;
  std::vector<uint32_t> checksums_;
  mutable std::vector<std::atomic<bool>> verified_;
};

void require_sound(bool sound, const std::string& path) {
  if (!sound) throw InputError(path + ": is damaged or cut off; run `fastnet pack` again");
}

PackHeader read_pack_header(std::string_view bytes, const std::string& path) {
  if (!bytes.starts_with(kPackMagic)) {
    throw InputError(
        path +
        ": is not a packed file; --data names a file from `fastnet pack`, a .csv or .npz "
        "file, or the folder of a data set. An archive must be unpacked first");
  }
  const auto header = ByteReader(bytes.substr(kPackMagic.size()), path).get<PackHeader>();
  if (header.version != kPackVersion && header.version != kPackVersionWithTargets) {
    throw InputError(
        fmt::format("{}: has format version {}, and this fastnet reads up to {}; use a newer "
                    "fastnet, or pack the data again",
                    path, header.version, kPackVersionWithTargets));
  }
  require_sound(header.index_offset >= kPackPageBytes && header.index_offset <= bytes.size() &&
                    checksum(bytes.substr(header.index_offset)) == header.index_checksum,
                path);
  return header;
}

void read_targets(std::string_view rest, const std::string& path, DataSet& data) {
  ByteReader index(rest, path + ": the index of format version 2");
  data.task = nn::parse_task(std::string(index.get_text()));
  const std::string range(index.get_text());
  data.pixel_rules = parse_pixel_rules(range, std::string(index.get_text()));
  const size_t width = data.task == nn::Task::multiclass ? 0 : data.classes.size();
  for (Split* split : {&data.train, &data.test}) {
    std::vector<float> values = index.get_list<float>();
    require_sound(values.size() == width * split->size, path);
    if (width > 0) set_targets(*split, std::move(values));
  }
  require_sound(index.rest().empty(), path);
}

}  // namespace

DataSet open_packed(const std::string& path) {
  const auto file = std::make_shared<MappedFile>(path);
  const std::string_view bytes = file->bytes();
  const PackHeader header = read_pack_header(bytes, path);
  const uint64_t index_offset = header.index_offset;
  ByteReader images(bytes.substr(kPackPageBytes, index_offset - kPackPageBytes), path);
  ByteReader index(bytes.substr(index_offset), path);

  DataSet data{.format = "packed images"};
  const auto shape = index.get<Shape>();
  if (const auto input = index.get<Shape>(); input.channels != 0) data.input = input;
  require_sound(is_input_shape(shape) && is_input_shape(data.input.value_or(shape)), path);
  data.augmentation = {parse_crop(std::string(index.get_text())), index.get<uint8_t>() != 0};
  data.classes = index.get_texts();
  data.mean = index.get_list<float>();
  require_sound(data.mean.empty() || std::ssize(data.mean) == shape.size(), path);
  if (!data.mean.empty()) data.mean_shape = shape;

  const auto read_split = [&](const char* name) {
    auto labels = index.get_list<int32_t>();
    auto checksums = index.get_list<uint32_t>();
    check_labels(labels, data.classes.size(), path);
    const std::string_view pixels = images.take(checksums.size(), packed_stride(shape));
    return make_split(
        std::make_shared<PackedSource>(path, name, file, pixels, shape, std::move(checksums)),
        std::move(labels), path);
  };
  data.train = read_split("training");
  data.test = read_split("test");
  data.test.origin = "the test split of " + path;
  const bool has_targets = header.version == kPackVersionWithTargets;
  if (has_targets) read_targets(index.rest(), path, data);
  require_sound(images.rest().empty() && (has_targets || index.rest().empty()), path);
  data.image_shape = shape;
  return data;
}

}  // namespace fastnet::data
