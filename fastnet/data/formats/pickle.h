#pragma once

// Reads Python's pickles, of protocols 0 to 5, as plain data. Nothing is ever called: where a
// pickle asks for a call, the reader only notes it, and knows what NumPy's few would have built.

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fastnet/data/formats/numpy_array.h"

namespace fastnet::data {

struct PickleNode {
  enum class Kind { none, number, text, list, dictionary, global, call };

  Kind kind = Kind::none;
  double number = 0;      // an integer, a float or a truth value
  std::string_view text;  // text or bytes, or a global's name without its module
  // A list's or tuple's elements; a dictionary's keys and values in turn; a call's global, its
  // arguments and perhaps its state.
  std::vector<const PickleNode*> items;
};

// Owns every node and every text that had to be decoded. Nodes may refer to each other in cycles.
struct PickleHeap {
  std::deque<PickleNode> nodes;
  std::deque<std::string> texts;
};

inline constexpr size_t kMaxPickleBytes = size_t{4} << 30;
inline constexpr size_t kMaxPickleNodes = size_t{4} << 20;

// Runs the pickle's opcodes. The result points into `bytes` and `heap`.
const PickleNode& unpickle(std::string_view bytes, PickleHeap& heap, const std::string& origin);

// A pickled dictionary. Each member throws an InputError that names the file and the key if that
// is missing or holds something else.
class Pickle {
 public:
  static Pickle read(const std::string& path);
  Pickle(std::string bytes, std::string origin);

  const std::string& origin() const { return origin_; }
  bool has(std::string_view key) const { return find(key) != nullptr; }
  NumpyArray array(std::string_view key) const;             // valid as long as this object
  std::vector<double> numbers(std::string_view key) const;  // of a list or an array
  std::vector<std::string> texts(std::string_view key) const;
  // A dictionary of numbers. Keys that are whole numbers are given in decimal.
  std::vector<std::pair<std::string, double>> table(std::string_view key) const;

 private:
  const PickleNode* find(std::string_view key) const;
  const PickleNode& at(std::string_view key) const;
  std::string place(std::string_view key) const;

  std::string origin_;
  std::unique_ptr<PickleHeap> heap_ = std::make_unique<PickleHeap>();
  const PickleNode* root_ = nullptr;
};

}  // namespace fastnet::data
