// Finds which format a path holds.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <unordered_map>

#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/image_tree.h"
#include "fastnet/data/formats/split_names.h"
#include "fastnet/data/packed.h"
#include "fastnet/data/packed_layout.h"

namespace fastnet::data {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxWrappers = 4;

// Whether its labels say no more than the folders that its images lie in.
bool labels_follow_folders(const DataSet& table) {
  std::unordered_map<std::string, int32_t> labels;
  for (uint32_t i = 0; i < table.train.size; ++i) {
    const std::string folder = fs::path(table.train.images->key(i)).parent_path();
    if (labels.try_emplace(folder, table.train.labels[i]).first->second != table.train.labels[i])
      return false;
  }
  return table.task == nn::Task::multiclass;
}

// Images may be dealt into part1/ and part2/, with their labels in a table. But a table beside
// real class folders is only a listing, and need not even be readable.
DataSet folders_or_table(DataSet folders, const Folder& folder, const DataOptions& options) {
  try {
    std::optional<DataSet> table = open_csv(folder, options, /*only_if_plain=*/true);
    if (table && !labels_follow_folders(*table)) return std::move(*table);
  } catch (const InputError& error) {
    folders.notes.push_back(fmt::format("a table is left out: {}", error.what()));
    return folders;
  }
  for (const DirectoryEntry& entry : folder.entries) {
    if (!lower_case(entry.name).ends_with(".csv")) continue;
    folders.notes.push_back(folder / entry.name +
                            " is left out, since the folders give the classes; to learn "
                            "from it, name it with --data");
  }
  return folders;
}

std::optional<DataSet> open_folder(const Folder& folder, const DataOptions& options, int depth);

// An archive unpacks into a folder of its own, and torchvision adds another.
std::optional<DataSet> open_inner(const Folder& folder, const DataOptions& options, int depth) {
  if (depth == kMaxWrappers) return {};
  std::optional<DataSet> found;
  std::string found_in;
  for (const auto& [name, is_folder] : folder.entries) {
    if (!is_folder || name == "__MACOSX" || name == "lost+found") continue;
    std::optional<DataSet> data = open_folder(Folder::list(folder / name), options, depth + 1);
    if (!data || (data->format == "class folders" && data->classes.size() < 2)) continue;
    if (found) {
      throw InputError(fmt::format("{}: both {} and {} hold a data set; name one with --data",
                                   folder.path, found_in, name));
    }
    found = std::move(data);
    found_in = name;
  }
  if (!found) return {};
  if (!found->index.empty()) found->index.insert(0, "/" + found_in);
  if (depth == 0)
    found->notes.push_back(fmt::format("the data set is within {}", folder / found_in));
  return found;
}

// DataSet::index starts with the folders that were looked through, and a zero byte.
std::optional<DataSet> indexed(std::optional<DataSet> data) {
  if (data && !data->index.empty()) data->index.insert(0, 1, '\0');
  return data;
}

std::optional<DataSet> open_folder(const Folder& folder, const DataOptions& options, int depth) {
  for (const auto open : {open_idx, open_cifar, open_npy, open_imagenet}) {
    if (auto data = indexed(open(folder, options))) return data;
  }
  if (options.rules == 1 || !options.index.empty())
    return indexed(open_class_folders(folder, options));
  if (!options.target.empty()) {
    if (auto table = open_csv(folder, options, /*only_if_plain=*/false)) return table;
  }
  std::optional<DataSet> folders;
  std::exception_ptr refusal;
  try {
    folders = indexed(open_class_folders(folder, options));
  } catch (const InputError&) {
    refusal = std::current_exception();
  }
  if (folders && folders->classes.size() >= 2)
    return folders_or_table(std::move(*folders), folder, options);
  if (auto table = open_csv(folder, options, /*only_if_plain=*/false)) return table;
  if (auto arrays = open_other_arrays(folder, options)) return arrays;
  if (refusal) std::rethrow_exception(refusal);
  if (auto inner = open_inner(folder, options, depth)) return inner;
  return folders;
}

DataSet open_file(const std::string& path, const DataOptions& options) {
  const std::string extension = lower_case(fs::path(path).extension());
  const bool is_packed = MappedFile(path).bytes().starts_with(kPackMagic);
  if (!is_packed && extension == ".npz") {
    const Folder alone{parent_directory(path), {{fs::path(path).filename()}}};
    return open_other_arrays(alone, options).value();
  }
  if (!is_packed &&
      contains<std::string>({".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"}, extension)) {
    return open_csv_file(path, options);
  }
  return open_packed(path);
}

std::string describe_contents(const Folder& folder) {
  if (folder.entries.empty()) return "it is empty";
  std::vector<std::string> names;
  for (const auto& [name, is_folder] : folder.entries)
    names.push_back(is_folder ? name + "/" : name);
  std::vector<std::string> remarks;
  std::vector<std::string> unread;
  LeftOut left_out;
  const ImageTree tree(folder.path);
  tree.for_each_image([](const std::string&) {}, &left_out);
  left_out.report(remarks, unread);
  std::string text = "it holds " + first_few(names);
  if (tree.loose_images() > 0)
    text += fmt::format(", with {} images in no class folder", tree.loose_images());
  if (!unread.empty()) text += "; " + unread[0];
  return text;
}

}  // namespace

bool may_hold_jpeg(const std::string& path) {
  const auto leads_to_jpeg = [](const fs::path& name) {
    constexpr std::array kExtensions{".jpg", ".jpeg", ".csv", ".tsv"};
    return std::ranges::count(kExtensions, lower_case(name.extension())) > 0;
  };
  if (is_file(path)) return leads_to_jpeg(path);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (entry.is_directory(error) || leads_to_jpeg(entry.path())) return true;
  }
  return false;
}

DataSet open_any_format(const std::string& path, const DataOptions& options) {
  if (is_file(path)) return open_file(path, options);
  if (!is_directory(path)) {
    throw InputError(
        path +
        ": does not exist; --data names the folder of a data set, or a CSV, .npz or packed file");
  }
  DataOptions own = options;
  const std::string within = options.index.substr(0, options.index.find('\0'));
  own.index.erase(0, within.size() + 1);
  const Folder folder = Folder::list(path + within);
  if (std::optional<DataSet> data = open_folder(folder, own, 0)) {
    data->index.insert(0, within);
    return std::move(*data);
  }
  throw InputError(
      fmt::format("{}: holds no data set; {}. Expected a folder of images for each class, a CSV "
                  "file of images and "
                  "labels, NumPy arrays (train_images.npy), IDX files (train-images-idx3-ubyte) or "
                  "CIFAR batches "
                  "(data_batch_1)",
                  path, describe_contents(folder)));
}

}  // namespace fastnet::data
