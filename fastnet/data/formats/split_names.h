#pragma once

// What people call the parts of a data set.

#include <string>
#include <vector>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

enum class SplitRole { none, train, val, test };

// In lower case: "segTrain_2" has "seg", "train" and "2".
std::vector<std::string> words_of(std::string_view name);
bool has_word(std::string_view name, std::initializer_list<std::string_view> wanted);

// By any of its words: "Training", "seg_test", "x_valid.npy".
SplitRole role_of(std::string_view name);

// Where `name` stands among the test splits of a data set: the lowest is tested on.
int test_rank(std::string_view name);

// Which of `names`, the labelled splits besides the training one, to test on; -1 if there are none.
// Notes the others. Throws an InputError if DataOptions::test_split asks for one that is not there.
int choose_test_split(const std::vector<std::string>& names, const std::string& path,
                      const DataOptions& options, std::vector<std::string>& notes);

// Whether it is what folders of segmentation masks or annotations are called.
bool names_annotations(std::string_view name);
bool names_images(std::string_view name);

// `"a", "b", "c" and 7 more`
std::string first_few(const std::vector<std::string>& names, size_t most = 6);

}  // namespace fastnet::data
