// CIFAR-10 and CIFAR-100 as they are downloaded, binary or pickled, and cuda-convnet's batches.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <sstream>

#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/formats/pickle.h"
#include "fastnet/data/sources.h"

namespace fastnet::data {
namespace {

constexpr Shape kCifarShape{3, 32, 32};

// The images of one file, channel first.
struct CifarBatch {
  Shape shape = kCifarShape;
  std::vector<uint8_t> planes;
  std::vector<int32_t> labels;
};

struct BatchFiles {
  std::vector<std::string> train;
  std::vector<std::string> test;
};

Range batch_numbers(const Folder& folder, const std::string& suffix) {
  constexpr std::string_view kStem = "data_batch_";
  Range numbers;
  for (const DirectoryEntry& entry : folder.entries) {
    if (!entry.name.starts_with(kStem)) continue;
    int number = 0;
    std::from_chars(&entry.name[kStem.size()], entry.name.data() + entry.name.size(), number);
    if (entry.name == fmt::format("{}{}{}", kStem, number, suffix)) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

// Unless ranges say otherwise, test_batch or else the last unused batch tests, and the rest train.
BatchFiles choose_batches(const Folder& folder, const std::string& suffix,
                          const DataOptions& options) {
  Range train = options.train_range;
  Range test = options.test_range;
  Range rest = batch_numbers(folder, suffix);
  std::erase_if(rest,
                [&](int number) { return contains(train, number) || contains(test, number); });
  BatchFiles files;
  if (test.empty() && folder.has_file("test_batch" + suffix)) {
    files.test = {"test_batch" + suffix};
  } else if (test.empty() && rest.size() > (train.empty() ? 1 : 0)) {
    test = {rest.back()};
    rest.pop_back();
  }
  const auto name = [&](int number) { return fmt::format("data_batch_{}{}", number, suffix); };
  for (const int number : train.empty() ? rest : train) files.train.push_back(name(number));
  for (const int number : test) files.test.push_back(name(number));
  if (files.train.empty()) {
    throw InputError(folder.path + ": --test-range leaves no batch to train on; narrow it");
  }
  return files;
}

// A record is the label, or for CIFAR-100 the coarse and the fine label, and then the image.
CifarBatch read_binary_batch(const std::string& path, size_t label_bytes) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  const size_t record_bytes = label_bytes + kCifarShape.size();
  if (bytes.size() % record_bytes != 0) {
    throw InputError(fmt::format("{}: record {} has {} of its {} bytes; fetch the file again", path,
                                 bytes.size() / record_bytes, bytes.size() % record_bytes,
                                 record_bytes));
  }
  CifarBatch batch;
  for (const char* record = bytes.begin(); record != bytes.end(); record += record_bytes) {
    batch.labels.push_back(static_cast<uint8_t>(record[label_bytes - 1]));
    batch.planes.insert(batch.planes.end(), record + label_bytes, record + record_bytes);
  }
  return batch;
}

Shape square_shape(size_t values, const std::string& origin) {
  const auto side = static_cast<size_t>(std::lround(std::sqrt(static_cast<double>(values) / 3)));
  if (3 * side * side != values) {
    throw InputError(
        fmt::format("{}: {} values are not a square image with three channels", origin, values));
  }
  return checked_shape(3, static_cast<int64_t>(side), static_cast<int64_t>(side), origin);
}

// The download has an image in each row, and cuda-convnet has one in each column.
CifarBatch read_pickled_batch(const std::string& path, const char* label_key,
                              bool columns_if_square) {
  const Pickle pickle = Pickle::read(path);
  CifarBatch batch{.labels = to_labels(pickle.numbers(label_key), path)};
  const NumpyArray data = pickle.array("data");
  const auto count = std::ssize(batch.labels);
  const std::vector<int64_t>& dims = data.dims();
  if (count == 0 || dims.size() != 2 || (dims[0] != count && dims[1] != count)) {
    throw InputError(fmt::format(
        "{}: \"data\" must have a row or a column for each of its {} labels", path, count));
  }
  const bool columns = dims[0] == dims[1] ? columns_if_square : dims[1] == count;
  batch.shape = square_shape(dims[columns ? 0 : 1], path);
  const int64_t size = batch.shape.size();
  const bool contiguous = columns == data.column_major();
  batch.planes.resize(data.size());
  for (int64_t image = 0; image < count; ++image) {
    for (int64_t i = 0; i < size; ++i) {
      const int64_t index = contiguous ? image * size + i : i * count + image;
      const double value = data.holds_bytes() ? data.bytes()[index] : std::round(data[index]);
      if (!(value >= 0 && value <= 255)) {
        throw InputError(fmt::format("{}: image {} has the value {}; pixels must be from 0 to 255",
                                     path, image, value));
      }
      batch.planes[image * size + i] = static_cast<uint8_t>(value);
    }
  }
  return batch;
}

using BatchReader = std::function<CifarBatch(const std::string& path)>;

Split join_batches(const Folder& folder, const std::vector<std::string>& names, size_t classes,
                   const BatchReader& read) {
  if (names.empty()) return {};
  CifarBatch all;
  for (const std::string& name : names) {
    const CifarBatch batch = read(folder / name);
    if (batch.labels.empty()) throw InputError(folder / name + ": is empty; fetch the file again");
    check_labels(batch.labels, classes, folder / name);
    if (!all.labels.empty() && batch.shape != all.shape) {
      throw InputError(fmt::format("{}: has images of {}, but {} has {}", folder / name,
                                   to_string(batch.shape), names[0], to_string(all.shape)));
    }
    all.shape = batch.shape;
    all.planes.insert(all.planes.end(), batch.planes.begin(), batch.planes.end());
    all.labels.insert(all.labels.end(), batch.labels.begin(), batch.labels.end());
  }
  const std::string origin = folder / names[0] + (names.size() > 1 ? " and on" : "");
  return make_split(array_source(origin, std::move(all.planes), all.shape, /*planar=*/true),
                    std::move(all.labels), origin);
}

void read_batches(DataSet& data, const Folder& folder, const BatchFiles& files,
                  const BatchReader& read) {
  data.train = join_batches(folder, files.train, data.classes.size(), read);
  data.test = join_batches(folder, files.test, data.classes.size(), read);
}

std::vector<std::string> read_class_list(const std::string& path, size_t usual_count) {
  if (!is_file(path)) return numbered_classes(usual_count);
  std::string text = read_file(path, size_t{1} << 20);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  std::ranges::replace(text, '\r', '\n');
  std::vector<std::string> names;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines >> std::ws, line);) {
    names.push_back(line.substr(0, line.find_last_not_of(" \t") + 1));
  }
  return names;
}

DataSet open_binary_cifar(const Folder& folder, bool hundred, const DataOptions& options) {
  DataSet data{.format = "binary CIFAR batches", .takes_ranges = !hundred};
  data.classes = hundred ? read_class_list(folder / "fine_label_names.txt", 100)
                         : read_class_list(folder / "batches.meta.txt", 10);
  read_batches(
      data, folder,
      hundred ? BatchFiles{{"train.bin"}, {"test.bin"}} : choose_batches(folder, ".bin", options),
      [&](const std::string& path) { return read_binary_batch(path, hundred ? 2 : 1); });
  return data;
}

DataSet open_pickled_cifar(const Folder& folder, bool hundred, const DataOptions& options) {
  const Pickle meta = Pickle::read(folder / (hundred ? "meta" : "batches.meta"));
  const bool has_mean = meta.has("data_mean");
  DataSet data{.format = has_mean ? "cuda-convnet batches" : "pickled CIFAR batches",
               .classes = meta.texts(hundred ? "fine_label_names" : "label_names"),
               .takes_ranges = !hundred};
  read_batches(data, folder,
               hundred ? BatchFiles{{"train"}, {"test"}} : choose_batches(folder, "", options),
               [&](const std::string& path) {
                 return read_pickled_batch(path, hundred ? "fine_labels" : "labels", has_mean);
               });
  if (has_mean)
    set_mean(data, meta.numbers("data_mean"), *data.train.images->shape(), meta.origin());
  return data;
}

}  // namespace

std::optional<DataSet> open_cifar(const Folder& folder, const DataOptions& options) {
  if (!batch_numbers(folder, ".bin").empty()) return open_binary_cifar(folder, false, options);
  if (!batch_numbers(folder, "").empty()) return open_pickled_cifar(folder, false, options);
  if (folder.has_file("train.bin")) return open_binary_cifar(folder, true, options);
  if (folder.has_file("train")) return open_pickled_cifar(folder, true, options);
  return {};
}

}  // namespace fastnet::data
