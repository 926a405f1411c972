#include "fastnet/data/formats/class_folders.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "fastnet/data/formats/csv_table.h"
#include "fastnet/data/formats/split_names.h"
#include "parser/text.h"

namespace fastnet::data {
namespace {

class Indexer {
 public:
  Indexer(const ImageTree& root, const DataOptions& options)
      : root_(root), options_(options), layout_(find_layout(root)) {}

  FolderIndex index() && {
    if (layout_.classes.empty()) return {};
    index_.classes = names_of(layout_.classes);
    index_.notes = layout_.notes;
    index_.warnings = layout_.warnings;
    if (layout_.splits_inside) {
      add_inner_splits();
    } else {
      add_split(*layout_.train, layout_.classes, index_.train);
      add_test_split();
    }
    warn_of_masks();
    left_out_.report(index_.notes, index_.warnings);
    return std::move(index_);
  }

 private:
  std::string below_root(const ImageTree& folder) const {
    return folder.path().substr(root_.path().size());
  }

  // -1 if it is not a class.
  int32_t label_of(const std::string& name) const {
    const auto found = std::ranges::lower_bound(index_.classes, name);
    if (found == index_.classes.end() || *found != name) return -1;
    return static_cast<int32_t>(found - index_.classes.begin());
  }

  int32_t required_label(const std::string& name, const std::string& place) const {
    if (label_of(name) >= 0) return label_of(name);
    throw InputError(fmt::format("{}: no training images have this class; the classes are {}{}",
                                 place, first_few(index_.classes),
                                 parser::suggestion(name, index_.classes)));
  }

  // A class folder may keep masks beside its images.
  void add_class(const ImageTree& folder, const std::string& prefix, int32_t label,
                 FileList& list) {
    std::vector<std::string> masks;
    const std::vector<std::string> inner = names_of(folder.image_folders());
    for (const std::string& name : inner) {
      if (!names_annotations(name) || std::ranges::none_of(inner, names_images)) continue;
      masks.push_back(prefix + name + "/");
      index_.notes.push_back(fmt::format("{}/{} is left out: it holds masks", folder.path(), name));
    }
    const auto add = [&](const std::string& image) {
      if (std::ranges::none_of(masks, [&](const auto& mask) { return image.starts_with(mask); })) {
        list.add(image, label);
      }
    };
    folder.for_each_image(add, &left_out_, prefix);
  }

  void add_split(const ImageTree& split, const Folders& classes, FileList& list) {
    list.folder = below_root(split);
    for (const ImageTree* folder : classes) {
      add_class(*folder, folder->name() + "/", required_label(folder->name(), folder->path()),
                list);
    }
    for (const ImageTree* folder : split.folders()) {
      if (folder->has_images()) continue;
      index_.notes.push_back(folder->path() + " has no images, and is ignored");
      folder->for_each_image([](const std::string&) {}, &left_out_);
    }
    if (split.loose_images() == 0) return;
    index_.notes.push_back(
        fmt::format("{} has {} images outside any class folder, which are ignored", split.path(),
                    split.loose_images()));
  }

  void add_inner_splits() {
    std::set<std::string> others;
    for (const ImageTree* folder : layout_.classes) {
      for (const ImageTree* split : folder->image_folders()) {
        if (role_of(split->name()) != SplitRole::train) others.insert(split->name());
      }
    }
    const std::vector<std::string> names(others.begin(), others.end());
    const int test = choose_test_split(names, root_.path(), options_, index_.notes);
    for (const ImageTree* folder : layout_.classes) {
      for (const ImageTree* split : folder->image_folders()) {
        const bool trains = role_of(split->name()) == SplitRole::train;
        if (!trains && split->name() != names[test]) continue;
        add_class(*split, folder->name() + "/" + split->name() + "/", label_of(folder->name()),
                  trains ? index_.train : index_.test);
      }
    }
  }

  // Tiny ImageNet's val_annotations.txt: a file's name and its class start each line.
  static std::string annotations_in(const ImageTree& split) {
    for (const DirectoryEntry& entry : list_directory(split.path())) {
      if (entry.name.ends_with("annotations.txt")) return split.path() + "/" + entry.name;
    }
    return "";
  }

  void add_annotated(const ImageTree& split, const std::string& path) {
    const auto name_of = [](const std::string& file) {
      return file.substr(file.find_last_of("/\\") + 1);
    };
    const CsvTable table = read_csv(path);
    // A title or a header names no image, so it is never looked up.
    std::unordered_map<std::string, const CsvRow*> rows;
    for (const CsvRow& row : table.rows) rows[name_of(row[0])] = &row;
    index_.test.folder = below_root(split);
    size_t unlisted = 0;
    split.for_each_image([&](const std::string& image) {
      const auto found = rows.find(name_of(image));
      if (found == rows.end()) return void(++unlisted);
      const CsvRow& row = *found->second;
      index_.test.add(image, required_label(row[1], fmt::format("{}:{}", path, row.line)));
    });
    if (index_.test.labels.empty()) {
      throw InputError(
          fmt::format("{}: names no image of {}; start each line with a file's name and its class",
                      path, split.path()));
    }
    index_.notes.push_back(fmt::format("the labels of {} come from {}", split.path(), path));
    if (unlisted == 0) return;
    index_.warnings.push_back(
        fmt::format("{} images are left out: {} does not list them", unlisted, path));
  }

  // Null if it has no class folders. One that is no class, such as images/, does not count.
  const ImageTree* class_folders_in(const ImageTree* split) const {
    for (const ImageTree* level : {split, unwrap(split)}) {
      const Folders inner = level->image_folders();
      if (inner.size() >= 2 || (inner.size() == 1 && label_of(inner[0]->name()) >= 0)) return level;
    }
    return nullptr;
  }

  void add_test_split() {
    Folders labelled;
    for (const ImageTree* split : layout_.tests) {
      if (class_folders_in(split) != nullptr || !annotations_in(*split).empty()) {
        labelled.push_back(split);
      } else {
        index_.notes.push_back(fmt::format(
            "{} is left out: its {} images have no class folders; `fastnet predict` takes it",
            split->path(), split->count()));
      }
    }
    const int chosen = choose_test_split(names_of(labelled), root_.path(), options_, index_.notes);
    if (chosen < 0) return;
    if (const ImageTree* level = class_folders_in(labelled[chosen])) {
      add_split(*level, level->image_folders(), index_.test);
    } else {
      add_annotated(*labelled[chosen], annotations_in(*labelled[chosen]));
    }
  }

  void warn_of_masks() {
    const auto masks = std::ranges::find_if(index_.classes, names_annotations);
    const auto images = std::ranges::find_if(index_.classes, [](const std::string& name) {
      return names_images(name) && !names_annotations(name);
    });
    if (masks == index_.classes.end() || images == index_.classes.end()) return;
    index_.warnings.push_back(fmt::format(
        "{} and {} in {} look like images and their masks, but are read as two classes, so the "
        "network would learn to tell one from the other; segmentation is not supported",
        parser::quote(*images), parser::quote(*masks), layout_.train->path()));
  }

  const ImageTree& root_;
  const DataOptions& options_;
  Layout layout_;
  FolderIndex index_;
  LeftOut left_out_;
};

// train/ and val/ full of loose images would otherwise pass for two classes.
bool names_only_splits(const std::vector<std::string>& classes, int rules) {
  return std::ranges::all_of(classes, [rules](const std::string& name) {
    if (rules > 1) return role_of(name) != SplitRole::none;
    return lower_case(name) == "train" || contains(kTestNames, lower_case(name));
  });
}

}  // namespace

std::optional<DataSet> open_class_folders(const Folder& folder, const DataOptions& options) {
  FolderIndex index;
  if (!options.index.empty()) {
    index = deserialize_index(options.index);
  } else if (options.rules == 1) {
    index = index_by_first_rules(folder);
  } else {
    const ImageTree root(folder.path);
    index = Indexer(root, options).index();
  }
  if (index.classes.empty()) return {};
  if (index.train.folder.empty() && names_only_splits(index.classes, options.rules)) {
    throw InputError(fmt::format(
        "{}: expected train/CLASS/IMAGE, but the images of {} are in no class folders; give each "
        "class a folder in train/, or list the images and their labels in a CSV file",
        folder.path, first_few(index.classes)));
  }
  return indexed_data("class folders", folder.path, std::move(index), options);
}

}  // namespace fastnet::data
