// Tells splits from classes, by their names and by what they hold.

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/data/formats/class_folders.h"
#include "fastnet/data/formats/split_names.h"
#include "parser/text.h"

namespace fastnet::data {
namespace {

bool is_test(const ImageTree* folder) {
  const SplitRole role = role_of(folder->name());
  return role == SplitRole::val || role == SplitRole::test;
}

// Whether two or more of its folders, and most of them, are named as the classes are.
bool repeats(const ImageTree* folder, const std::vector<std::string>& sorted_classes) {
  const std::vector<std::string> inner = names_of(unwrap(folder)->image_folders());
  const auto known = std::ranges::count_if(inner, [&](const std::string& name) {
    return std::ranges::binary_search(sorted_classes, name);
  });
  return known >= 2 && 2 * known > std::ssize(inner);
}

Layout with_splits(const ImageTree& root, const ImageTree* train) {
  Layout layout{.train = unwrap(train)};
  layout.classes = layout.train->image_folders();
  const std::vector<std::string> classes = names_of(layout.classes);
  const bool named = std::ranges::any_of(root.folders(), is_test);
  for (const ImageTree* folder : root.folders()) {
    if (folder == train) continue;
    const bool unnamed_test = !named && role_of(folder->name()) == SplitRole::none &&
                              role_of(train->name()) == SplitRole::none && repeats(folder, classes);
    if (is_test(folder) || unnamed_test) {
      layout.tests.push_back(folder);
    } else {
      layout.notes.push_back(folder->path() +
                             " is left out: it is neither the training split nor a test split");
    }
  }
  return layout;
}

// "train" is also a vehicle, and "bullet_train" only that, so the name is not enough.
const ImageTree* named_training_split(const ImageTree& root) {
  const Folders all = root.folders();
  const ImageTree* best = nullptr;
  for (const ImageTree* folder : all) {
    if (role_of(folder->name()) != SplitRole::train) continue;
    const bool exact = parser::lower(folder->name()) == "train";
    const size_t classes = unwrap(folder)->image_folders().size();
    const auto only_splits = [&] {
      return std::ranges::all_of(root.image_folders(), [](const ImageTree* other) {
        return role_of(other->name()) != SplitRole::none;
      });
    };
    const bool is_split = classes >= 2 ? exact || std::ranges::any_of(all, is_test) || only_splits()
                                       : classes == 1 && only_splits();
    if (is_split && (best == nullptr || exact)) best = folder;
  }
  return best;
}

// Splits of any name hold the same classes, and one of them holds most of the images. Classes that
// are each divided by year or by camera are about as large as one another.
Layout by_structure(const ImageTree& root, const Folders& folders) {
  constexpr size_t kMostSplits = 4;
  Layout layout;
  if (folders.size() < 2 || folders.size() > kMostSplits) return layout;
  const ImageTree* largest = std::ranges::max(folders, {}, &ImageTree::count);
  const std::vector<std::string> inner = names_of(unwrap(largest)->image_folders());
  if (std::ranges::any_of(inner, names_images) || largest->loose_images() > 0) return layout;
  size_t others = 0;
  for (const ImageTree* folder : folders) {
    if (!repeats(folder, inner)) return layout;
    if (folder != largest) others += folder->count();
  }
  const std::string alike =
      fmt::format("{} in {} hold folders of the same names ({})", first_few(names_of(folders)),
                  root.path(), first_few(inner));
  if (2 * largest->count() < 3 * others && std::ranges::none_of(folders, is_test)) {
    layout.warnings.push_back(
        alike + ", and are taken for classes; if they are splits, name them train and val");
    return layout;
  }
  Folders untested = folders;
  std::erase_if(untested, is_test);
  const ImageTree* train =
      untested.empty() ? largest : std::ranges::max(untested, {}, &ImageTree::count);
  layout = with_splits(root, train);
  layout.warnings.push_back(fmt::format(
      "{}, so they are taken for splits, and {} is trained on; if they are classes, put "
      "them in a folder named train",
      alike, parser::quote(train->name())));
  return layout;
}

bool holds_splits(const ImageTree* folder) {
  const Folders inner = folder->image_folders();
  const auto count = [&](SplitRole role) {
    return std::ranges::count(inner, role,
                              [](const ImageTree* one) { return role_of(one->name()); });
  };
  return count(SplitRole::train) == 1 && count(SplitRole::none) == 0 && folder->loose_images() == 0;
}

bool is_plain_test_name(const std::string& name) {
  const std::vector<std::string> words = words_of(name);
  return std::ranges::all_of(words,
                             [](const std::string& word) {
                               return role_of(word) == SplitRole::val ||
                                      role_of(word) == SplitRole::test || names_images(word) ||
                                      has_word(word, {"set", "data", "unlabeled", "unlabelled"});
                             }) &&
         (role_of(name) != SplitRole::none || has_word(name, {"unlabeled", "unlabelled"}));
}

// Images to predict often lie loose in test/, but nobody validates without labels: a "valid" of
// loose images is a class, as its neighbour "invalid" is.
bool is_stray_test(const ImageTree* folder) {
  return is_plain_test_name(folder->name()) &&
         (role_of(folder->name()) != SplitRole::val || folder->loose_images() == 0);
}

// A test folder, or a second copy of everything, may lie among the classes.
void take_out_strays(Layout& layout) {
  const std::vector<std::string> names = names_of(layout.classes);
  const bool has_train = std::ranges::count(names, "train", parser::lower) > 0;
  Folders kept;
  Folders tests;
  std::vector<std::string> warnings;
  for (const ImageTree* folder : layout.classes) {
    if (!has_train && is_stray_test(folder)) {
      tests.push_back(folder);
      if (folder->loose_images() == 0) continue;
      warnings.push_back(folder->path() +
                         " is not taken for a class; if it is one, put all the classes in a "
                         "folder named train");
    } else if (folder->loose_images() == 0 && repeats(folder, names)) {
      warnings.push_back(folder->path() + " is left out: it holds the same class folders again");
    } else {
      kept.push_back(folder);
    }
  }
  if (kept.size() < 2) return;
  layout.classes = std::move(kept);
  layout.tests = std::move(tests);
  layout.warnings.insert(layout.warnings.end(), warnings.begin(), warnings.end());
}

}  // namespace

std::vector<std::string> names_of(const Folders& folders) {
  std::vector<std::string> names;
  for (const ImageTree* folder : folders) names.push_back(folder->name());
  return names;
}

const ImageTree* unwrap(const ImageTree* split) {
  const Folders inner = split->image_folders();
  if (inner.size() != 1 || split->loose_images() > 0 || inner[0]->loose_images() > 0) return split;
  const ImageTree* deepest = unwrap(inner[0]);
  return deepest->image_folders().size() >= 2 ? deepest : split;
}

Layout find_layout(const ImageTree& root) {
  if (const ImageTree* train = named_training_split(root)) return with_splits(root, train);
  const Folders folders = root.image_folders();
  if (folders.size() >= 2 && std::ranges::all_of(folders, holds_splits)) {
    return {.train = &root, .classes = folders, .splits_inside = true};
  }
  Layout layout = by_structure(root, folders);
  if (layout.train != nullptr) return layout;
  layout.train = &root;
  layout.classes = folders;
  take_out_strays(layout);
  return layout;
}

}  // namespace fastnet::data
