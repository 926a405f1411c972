#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fastnet::report {

// How often each class is taken for each other.
class Confusion {
 public:
  explicit Confusion(std::vector<std::string> classes) : classes_(std::move(classes)) {}

  // A network may have more outputs than its data has classes, so `predicted` may be beyond them.
  void add(int actual, int predicted) { ++counts_[{actual, predicted}]; }

  // A caption and a table. Of very many classes it shows those that are confused most.
  std::string html() const;

 private:
  std::vector<int> shown_classes() const;
  std::string row(int actual, const std::vector<int>& shown, bool with_others) const;

  std::vector<std::string> classes_;
  std::map<std::pair<int, int>, int64_t> counts_;
};

}  // namespace fastnet::report
