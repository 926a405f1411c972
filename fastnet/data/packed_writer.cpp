#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "fastnet/core/bytes.h"
#include "fastnet/core/checksum.h"
#include "fastnet/core/file.h"
#include "fastnet/data/damage_log.h"
#include "fastnet/data/decode/conversion.h"
#include "fastnet/data/packed.h"
#include "fastnet/data/packed_layout.h"
#include "fastnet/data/parallel.h"
#include "fastnet/data/views.h"

namespace fastnet::data {
namespace {

// The images of one split that were written.
struct Written {
  std::vector<int32_t> labels;
  std::vector<uint32_t> checksums;
  std::vector<float> targets;
};

class Packer {
 public:
  Packer(const DataSet& data, File& file, const PackOptions& options)
      : data_(data),
        file_(file),
        options_(options),
        shape_(packed_size(data, options)),
        stride_(packed_stride(shape_)),
        damage_(data, options.max_damaged) {}

  void run() {
    file_.write(std::string(kPackPageBytes, '\0'));
    const Written train = write_split(data_.train);
    const Written test = write_split(data_.test);
    const std::string index = make_index(train, test);
    const PackHeader header{
        .version = version(), .index_checksum = checksum(index), .index_offset = file_.size()};
    file_.write(index);
    file_.rewind();
    file_.write(kPackMagic);
    file_.write(&header, sizeof(header));
  }

 private:
  uint32_t version() const {
    const bool plain = data_.task == nn::Task::multiclass && !data_.pixel_rules.range &&
                       data_.pixel_rules.background.value_or(PixelRules::Background::none) ==
                           PixelRules::Background::none;
    return plain ? kPackVersion : kPackVersionWithTargets;
  }

  Written write_split(const Split& split) {
    constexpr size_t kPieceBytes = size_t{64} << 20;
    const size_t piece = std::clamp<size_t>(kPieceBytes / stride_, 1, 4096);
    Written written;
    for (size_t first = 0; first < split.labels.size(); first += piece) {
      const size_t count = std::min(piece, split.labels.size() - first);
      write_piece(split, first, count, written);
      done_ += count;
      if (options_.progress)
        options_.progress(done_, data_.train.labels.size() + data_.test.labels.size());
    }
    if (written.labels.empty()) {
      throw InputError(split.images->name(0) +
                       ": is damaged, as is every other image of its split");
    }
    return written;
  }

  void write_piece(const Split& split, size_t first, size_t count, Written& written) {
    pixels_.resize(count * stride_);
    std::vector<std::optional<uint32_t>> checksums(count);
    parallel_for(count, options_.threads, [&](size_t begin, size_t end) {
      Image scratch;
      for (size_t i = begin; i < end; ++i) {
        char* out = &pixels_[i * stride_];
        try {
          render_frame(*split.images, first + i, {shape_, shape_}, scratch,
                       reinterpret_cast<uint8_t*>(out));
          checksums[i] = checksum({out, stride_});
        } catch (const DamagedImage&) {
          // Reported below, in order.
        }
      }
    });
    for (size_t i = 0; i < count; ++i) {
      if (checksums[i]) {
        file_.write(&pixels_[i * stride_], stride_);
        written.labels.push_back(split.labels[first + i]);
        written.checksums.push_back(*checksums[i]);
        if (data_.task == nn::Task::multiclass) continue;
        const std::span<const float> row = split.targets.at(0).row(first + i);
        written.targets.insert(written.targets.end(), row.begin(), row.end());
      } else if (const auto message = damage_.add(split, first + i); message && options_.warn) {
        options_.warn(*message);
      }
    }
  }

  std::string make_index(const Written& train, const Written& test) const {
    constexpr Shape kNoInput{0, 0, 0};
    const bool resized = options_.size && options_.size != data_.image_shape;
    ByteWriter out;
    out.put(shape_);
    out.put(options_.input.value_or(resized ? shape_ : data_.input.value_or(kNoInput)));
    out.put_text(to_string(data_.augmentation.crop));
    out.put<uint8_t>(data_.augmentation.mirror);
    out.put_texts(data_.classes);
    out.put_list(data_.mean_shape == shape_ ? data_.mean : std::vector<float>());
    for (const Written* split : {&train, &test}) {
      out.put_list(split->labels);
      out.put_list(split->checksums);
    }
    if (version() == kPackVersion) return out.bytes();
    out.put_text(to_string(data_.task));
    out.put_text(range_text(data_.pixel_rules));
    out.put_text(background_text(data_.pixel_rules));
    out.put_list(train.targets);
    out.put_list(test.targets);
    return out.bytes();
  }

  const DataSet& data_;
  File& file_;
  const PackOptions& options_;
  Shape shape_;
  size_t stride_;
  DamageLog damage_;
  std::vector<char> pixels_;
  size_t done_ = 0;
};

File create_aside(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) {
    const bool replaceable = is_file(path) && (File(path, File::Mode::read).size() == 0 ||
                                               MappedFile(path).bytes().starts_with(kPackMagic));
    if (!replaceable) {
      throw InputError(path + ": exists and is not a packed file; name a new file to write");
    }
  }
  try {
    return {path + ".partial", File::Mode::replace};
  } catch (const Error& error) {
    throw InputError(fmt::format("{}; name a file in a folder that can be written", error.what()));
  }
}

}  // namespace

Shape packed_size(const DataSet& data, const PackOptions& options) {
  if (options.size || options.input) return options.size ? *options.size : *options.input;
  if (data.mean_shape) return *data.mean_shape;
  return data.train.images->shape().value_or(
      data.input && data.input == data.image_shape ? *data.input : Shape{3, 256, 256});
}

void write_packed(const DataSet& data, const std::string& path, const PackOptions& options) {
  check_input(data.train, packed_size(data, options));
  if (options.input) check_input(data.train, *options.input);
  File file = create_aside(path);
  try {
    Packer(data, file, options).run();
    file.commit();
    rename_path(file.path(), path);
  } catch (...) {
    unlink(file.path().c_str());
    throw;
  }
  sync_directory(parent_directory(path));
}

}  // namespace fastnet::data
