#include "fastnet/data/formats/idx.h"

#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/formats/split_names.h"
#include "fastnet/data/sources.h"

namespace fastnet::data {
namespace {

// zlib passes a file that is not gzipped through as it is.
class GzipReader {
 public:
  explicit GzipReader(const std::string& path)
      : path_(path), file_(gzdopen(dup(File(path, File::Mode::read).descriptor()), "rb"), gzclose) {
    if (!file_) throw Error(path + ": cannot open it");
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(fmt::format("{}: {}; fetch the file again", path_, cause));
  }

  // Fewer than `bytes` only at the end of the file.
  size_t read(uint8_t* data, size_t bytes) {
    const size_t count = gzfread(data, 1, bytes, file_.get());
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_BUF_ERROR) fail("its gzip stream is cut off");
    if (code != Z_OK) fail(code == Z_ERRNO ? "cannot read it" : "its gzip stream is damaged");
    return count;
  }

  uint32_t read_big_endian(const char* if_short = "its IDX header is cut off") {
    std::array<uint8_t, 4> bytes{};
    if (read(bytes.data(), bytes.size()) < bytes.size()) fail(if_short);
    return uint32_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
  }

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

// Finds train-images-idx3-ubyte and its kin, such as emnist-digits-test-labels-idx1-ubyte.gz.
std::optional<std::string> find_file(const Folder& folder, const std::vector<std::string>& splits,
                                     const std::string& content,
                                     const std::string& type = "-ubyte") {
  std::optional<std::string> found;
  for (const auto& [name, is_directory] : folder.entries) {
    if (is_directory || !(name.ends_with(type) || name.ends_with(type + ".gz"))) continue;
    const auto names = [&, &file = name](const std::string& split) {
      return file.find(split + "-" + content) != std::string::npos;
    };
    if (std::ranges::none_of(splits, names) || (found && name == *found + ".gz")) continue;
    if (found) {
      throw InputError(fmt::format("{}: both {} and {} hold {} {}; keep one data set in a folder",
                                   folder.path, *found, name, splits[0], content));
    }
    found = name;
  }
  return found ? std::optional(folder / *found) : std::nullopt;
}

// QMNIST has a row of 32-bit numbers for each image, of which the first is its class.
IdxArray first_column(const std::string& path) {
  GzipReader in(path);
  if (in.read_big_endian() != 0xc02) in.fail("is not an IDX table of 32-bit numbers");
  IdxArray labels{{in.read_big_endian()}};
  const uint32_t columns = in.read_big_endian();
  if (columns == 0 || uint64_t{labels.dims[0]} * columns > kMaxIdxBytes / 4) {
    in.fail(fmt::format("its header promises nothing, or more than the limit of {} GiB",
                        kMaxIdxBytes >> 30));
  }
  for (uint64_t i = 0; i < uint64_t{labels.dims[0]} * columns; ++i) {
    const uint32_t number = in.read_big_endian("is cut off");
    if (i % columns != 0) continue;
    if (number > 255) in.fail(fmt::format("sample {} has the label {}", i / columns, number));
    labels.values.push_back(static_cast<uint8_t>(number));
  }
  return labels;
}

void transpose_each(std::vector<uint8_t>& images, int side) {
  for (size_t start = 0; start < images.size(); start += static_cast<size_t>(side) * side) {
    uint8_t* const image = &images[start];
    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < y; ++x) std::swap(image[y * side + x], image[x * side + y]);
    }
  }
}

std::optional<LabelledSplit> read_split(const Folder& folder,
                                        const std::vector<std::string>& splits,
                                        const DataOptions& options,
                                        std::vector<std::string>& notes) {
  const auto images_path = find_file(folder, splits, "images");
  const auto byte_labels = find_file(folder, splits, "labels");
  const auto labels_path = byte_labels ? byte_labels : find_file(folder, splits, "labels", "-int");
  if (!images_path && !labels_path) return {};
  if (!images_path || !labels_path) {
    throw InputError(fmt::format("{}: {}-{}-ubyte is missing; put it there, gzipped or not",
                                 folder.path, splits[0],
                                 images_path ? "labels-idx1" : "images-idx3"));
  }
  const IdxArray labels = byte_labels ? read_idx(*labels_path) : first_column(*labels_path);
  if (labels.dims.size() != 1) {
    throw InputError(fmt::format("{}: has {} dimensions, but labels have 1; are the files swapped?",
                                 *labels_path, labels.dims.size()));
  }
  IdxArray images = read_idx(*images_path);
  if (images.dims.size() < 3) {
    throw InputError(fmt::format("{}: has {} dimensions, but images have 3, or 4 with channels",
                                 *images_path, images.dims.size()));
  }
  const Shape shape = checked_shape(images.dims.size() == 4 ? images.dims[3] : 1, images.dims[1],
                                    images.dims[2], *images_path);
  const bool emnist = lower_case(images_path->substr(folder.path.size())).starts_with("/emnist");
  if (emnist && options.rules > 1 && shape == Shape{1, shape.width, shape.width}) {
    transpose_each(images.values, shape.width);
    notes.push_back(*images_path + " is turned upright: EMNIST stores its images transposed");
  }
  return LabelledSplit{make_split(array_source(*images_path, std::move(images.values), shape),
                                  {labels.values.begin(), labels.values.end()}, *labels_path),
                       *labels_path};
}

}  // namespace

IdxArray read_idx(const std::string& path) {
  GzipReader in(path);
  const uint32_t magic = in.read_big_endian();
  if (magic < 0x801 || magic > 0x804) {
    in.fail(
        fmt::format("starts with {:#010x}, but the magic number of an IDX file of bytes is "
                    "0x00000801 to 0x00000804",
                    magic));
  }
  IdxArray array;
  uint64_t bytes = 1;
  for (uint32_t i = 0; i < (magic & 0xff); ++i) {
    const uint32_t size = array.dims.emplace_back(in.read_big_endian());
    if (size != 0 && bytes > kMaxIdxBytes / size) {
      in.fail(fmt::format("its header promises more than the limit of {} GiB", kMaxIdxBytes >> 30));
    }
    bytes *= size;
  }
  // Memory is taken as the values arrive, since the header may be wrong.
  for (size_t done = 0; done < bytes;) {
    array.values.resize(std::min<size_t>(bytes, 8 * done + 65536));
    done += in.read(&array.values[done], array.values.size() - done);
    if (done < array.values.size()) {
      in.fail(fmt::format("is cut off after {} of its {} values", done, bytes));
    }
  }
  uint8_t extra = 0;
  if (in.read(&extra, 1) != 0) in.fail(fmt::format("goes on past its {} values", bytes));
  return array;
}

std::optional<DataSet> open_idx(const Folder& folder, const DataOptions& options) {
  std::vector<std::string> notes;
  auto train = read_split(folder, {"train"}, options, notes);
  auto test = read_split(folder, {"t10k", "test"}, options, notes);
  if (!train && !test) return {};
  if (!train) {
    throw InputError(folder.path +
                     ": train-images-idx3-ubyte and train-labels-idx1-ubyte are "
                     "missing; put them there, gzipped or not");
  }
  if (test) choose_test_split({"test"}, folder.path, options, notes);
  DataSet data = numbered_data("IDX files", std::move(*train), std::move(test));
  data.notes.insert(data.notes.end(), notes.begin(), notes.end());
  return data;
}

}  // namespace fastnet::data
