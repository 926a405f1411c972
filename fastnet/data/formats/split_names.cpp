#include "fastnet/data/formats/split_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "parser/text.h"

namespace fastnet::data {

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  unsigned char before = ' ';
  for (const unsigned char c : name) {
    const bool continues = std::isdigit(c) != 0   ? std::isdigit(before) != 0
                           : std::isupper(c) != 0 ? std::isupper(before) != 0
                                                  : std::isalpha(before) != 0;
    before = c;
    if (std::isalnum(c) == 0) continue;
    if (!continues) words.emplace_back();
    words.back() += static_cast<char>(std::tolower(c));
  }
  return words;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> wanted) {
  const std::vector<std::string> words = words_of(name);
  return std::ranges::find_first_of(words, wanted) != words.end();
}

SplitRole role_of(std::string_view name) {
  if (has_word(name,
               {"train", "training", "trainset", "trainingset", "traindata", "trainval", "trn"})) {
    return SplitRole::train;
  }
  if (has_word(name, {"val", "valid", "validation", "validate", "valset", "validset", "dev", "eval",
                      "evaluation", "holdout"})) {
    return SplitRole::val;
  }
  const bool tests =
      has_word(name, {"test", "testing", "testset", "testingset", "testdata", "tst"});
  return tests ? SplitRole::test : SplitRole::none;
}

int test_rank(std::string_view name) {
  const std::string lower = parser::lower(name);
  if (lower == "val" || lower == "valid" || lower == "validation") return 0;
  if (role_of(name) == SplitRole::val) return 1;
  if (lower == "test") return 2;
  return role_of(name) == SplitRole::test ? 3 : 4;
}

int choose_test_split(const std::vector<std::string>& names, const std::string& path,
                      const DataOptions& options, std::vector<std::string>& notes) {
  const SplitRole wanted = role_of(options.test_split);
  int chosen = -1;
  for (int i = 0; i < std::ssize(names); ++i) {
    const SplitRole role = role_of(names[i]);
    if (wanted != SplitRole::none && role != SplitRole::none && role != wanted) continue;
    if (chosen < 0 || test_rank(names[i]) < test_rank(names[chosen])) chosen = i;
  }
  if (chosen < 0 && !names.empty()) {
    throw InputError(
        fmt::format("{}: has no labelled {} split; besides the training split it has {}", path,
                    options.test_split, first_few(names)));
  }
  for (int i = 0; i < std::ssize(names) && wanted == SplitRole::none; ++i) {
    if (i == chosen) continue;
    const bool reachable =
        role_of(names[i]) == SplitRole::test && role_of(names[chosen]) == SplitRole::val;
    notes.push_back(fmt::format("the split {} of {} is not used{}", parser::quote(names[i]), path,
                                reachable ? "; `fastnet eval --split test` scores it" : ""));
  }
  return chosen;
}

bool names_annotations(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  return words.size() <= 3 &&
         has_word(name, {"mask", "masks", "label", "labels", "annotation", "annotations", "gt",
                         "trimaps", "groundtruth", "truth", "segmentation", "segmentations"});
}

bool names_images(std::string_view name) {
  return has_word(name, {"image", "images", "img", "imgs", "jpegimages", "photos"});
}

std::string first_few(const std::vector<std::string>& names, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) {
    text += (i == 0 ? "" : ", ") + parser::quote(names[i]);
  }
  return names.size() <= most ? text : fmt::format("{} and {} more", text, names.size() - most);
}

}  // namespace fastnet::data
