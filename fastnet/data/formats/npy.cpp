// Finds arrays of images and of labels: .npy files, which are mapped, and those in .npz files.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "fastnet/data/formats/array_data.h"
#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/npz.h"
#include "fastnet/data/formats/split_names.h"

namespace fastnet::data {
namespace {

struct ArrayFile {
  std::string path;
  std::string member;  // of a .npz file

  std::string name() const { return member.empty() ? path : path + ":" + member; }

  StoredArray load() const {
    if (member.empty()) {
      const auto file = std::make_shared<MappedFile>(path);
      return {name(), file, parse_npy(file->bytes(), name()), file.get()};
    }
    const auto bytes = std::make_shared<std::string>(read_npz(path, member));
    return {name(), bytes, parse_npy(*bytes, name())};
  }
};

struct Pair {
  std::vector<ArrayFile> images;
  std::vector<ArrayFile> labels;
};

// By the name of their split, which is empty if they have none.
using Pairs = std::map<std::string, Pair>;

ArraySplit load(const std::string& split, const Pair& pair) {
  for (const std::vector<ArrayFile>* files : {&pair.images, &pair.labels}) {
    if (files->size() < 2) continue;
    throw InputError(
        fmt::format("{} and {} could both be meant; keep one data set in a folder, or name a .npz "
                    "file with --data",
                    files->at(0).name(), files->at(1).name()));
  }
  if (pair.images.empty() || pair.labels.empty()) {
    const char* lacking = pair.labels.empty() ? "labels" : "images";
    throw InputError(fmt::format("{}: has no {} to go with it; add {}{}{}.npy",
                                 (pair.images.empty() ? pair.labels : pair.images)[0].name(),
                                 lacking, split, split.empty() ? "" : "_", lacking));
  }
  return {pair.images[0].load(), pair.labels[0].load()};
}

DataSet open_pairs(const Pairs& pairs, const std::string& train, const std::string& path,
                   const DataOptions& options) {
  std::vector<std::string> notes;
  std::vector<std::string> tests;
  for (const auto& [split, pair] : pairs) {
    if (split == train || role_of(split) == SplitRole::none || role_of(split) == SplitRole::train)
      continue;
    if (pair.labels.empty()) {
      notes.push_back(pair.images[0].name() + " is left out: it has no labels");
    } else {
      tests.push_back(split);
    }
  }
  const int test = choose_test_split(tests, path, options, notes);
  DataSet data = array_data(
      load(train, pairs.at(train)),
      test < 0 ? std::nullopt : std::optional(load(tests[test], pairs.at(tests[test]))), options);
  data.notes.insert(data.notes.end(), notes.begin(), notes.end());
  return data;
}

// The word for its split, or nothing.
std::string split_in(const std::string& name) {
  for (const std::string& word : words_of(name)) {
    if (role_of(word) != SplitRole::none) return role_of(word) == SplitRole::train ? "train" : word;
  }
  return "";
}

// `name` says what the array is. Failing that, `file` does: kmnist-train-imgs.npz holds arr_0.
void add_by_words(Pairs& pairs, const ArrayFile& array, const std::string& name,
                  const std::string& file) {
  const std::string split = split_in(name).empty() ? split_in(file) : split_in(name);
  const bool unnamed = name.starts_with("arr_");
  const std::string& telling = unnamed ? file : name;
  if (has_word(telling, {"names", "mean", "std", "ids", "paths"})) return;
  bool labels = has_word(telling, {"y", "label", "labels", "lbls", "target", "targets", "masks"});
  bool images = has_word(telling, {"x", "image", "images", "img", "imgs", "inputs"}) ||
                (!unnamed && has_word(telling, {"data"}));
  if (unnamed && labels == images) {
    images = name == "arr_0.npy";
    labels = name == "arr_1.npy";
  }
  if (labels || images) (labels ? pairs[split].labels : pairs[split].images).push_back(array);
}

}  // namespace

// train_images.npy, x_train.npy and so on; for no split, images.npy or x.npy.
std::optional<DataSet> open_npy(const Folder& folder, const DataOptions& options) {
  std::vector<std::string> splits = kTestNames;
  splits.insert(splits.end(), {"train", ""});
  Pairs pairs;
  for (const DirectoryEntry& entry : folder.entries) {
    std::string name = lower_case(entry.name);
    if (!name.ends_with(".npy")) continue;
    std::ranges::replace(name, '-', '_');
    for (const std::string& split : splits) {
      for (const std::string word : {"images", "x", "labels", "y"}) {
        const bool found = split.empty() ? name == word + ".npy"
                                         : name == fmt::format("{}_{}.npy", split, word) ||
                                               name == fmt::format("{}_{}.npy", word, split);
        if (!found) continue;
        auto& files = word == "images" || word == "x" ? pairs[split].images : pairs[split].labels;
        if (files.empty()) files.push_back({folder / entry.name});
      }
    }
  }
  const std::string train = pairs.contains("train") ? "train" : "";
  if (!pairs.contains(train)) return {};
  // Half a pair may have its other half under another name.
  if (options.rules > 1 && (pairs[train].images.empty() || pairs[train].labels.empty())) return {};
  return open_pairs(pairs, train, folder.path, options);
}

std::optional<DataSet> open_other_arrays(const Folder& folder, const DataOptions& options) {
  Pairs pairs;
  std::string unread;
  for (const auto& [name, is_folder] : folder.entries) {
    if (is_folder) continue;
    if (lower_case(name).ends_with(".npy")) add_by_words(pairs, {folder / name}, name, "");
    if (!lower_case(name).ends_with(".npz")) continue;
    const std::vector<std::string> members = list_npz(folder / name);
    for (const std::string& member : members)
      add_by_words(pairs, {folder / name, member}, member, name);
    unread = fmt::format(
        "{}: holds {}; name the arrays images and labels, or x_train, y_train, x_test and y_test",
        folder / name, first_few(members));
  }
  if (pairs.empty() && !unread.empty()) throw InputError(unread);
  if (pairs.empty()) return {};
  // A lone test split is a data set too, for scoring.
  const std::string train = pairs.contains("train") ? "train" : pairs.begin()->first;
  return open_pairs(pairs, train, folder.path, options);
}

}  // namespace fastnet::data
