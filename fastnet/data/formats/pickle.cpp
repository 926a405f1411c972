#include "fastnet/data/formats/pickle.h"

#include <fmt/core.h>

#include <cmath>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"

namespace fastnet::data {
namespace {

constexpr size_t kMaxNameBytes = 1024;

// Walks the nodes of one value, and blames `place` for any that is not as expected.
class ValueReader {
 public:
  ValueReader(std::string place, const char* expected)
      : place_(std::move(place)), expected_(expected) {}

  const PickleNode& as(PickleNode::Kind kind, const PickleNode& node) const {
    if (node.kind != kind) fail();
    return node;
  }

  std::string name(const PickleNode& node) const {
    if (text(node).size() > kMaxNameBytes) fail();
    return std::string(node.text);
  }

  double number(const PickleNode& node) const {
    if (node.kind == PickleNode::Kind::number) return node.number;
    if (function(node) != "scalar") fail();
    const PickleNode& arguments = item(node, 1);
    return NumpyArray(type(item(arguments, 0)), {}, false, text(item(arguments, 1)), place_)[0];
  }

  NumpyArray array(const PickleNode& node) const {
    if (function(node) == "_frombuffer") {
      const PickleNode& arguments = item(node, 1);  // bytes, type, shape, order
      return {type(item(arguments, 1)), dims(item(arguments, 2)), text(item(arguments, 3)) == "F",
              text(item(arguments, 0)), place_};
    }
    const PickleNode& state = item(node, 2);  // version, shape, type, column major, bytes
    return {type(item(state, 2)), dims(item(state, 1)), number(item(state, 3)) != 0,
            item(state, 4).text, place_};
  }

 private:
  [[noreturn]] void fail() const {
    throw InputError(fmt::format("{} is not {}", place_, expected_));
  }

  const PickleNode& item(const PickleNode& node, size_t index) const {
    if (index >= node.items.size()) fail();
    return *node.items[index];
  }
  std::string_view text(const PickleNode& node) const {
    return as(PickleNode::Kind::text, node).text;
  }
  std::string_view function(const PickleNode& node) const {
    return item(as(PickleNode::Kind::call, node), 0).text;
  }

  // dtype("u1", ...), with the byte order in its state.
  std::string type(const PickleNode& node) const {
    if (function(node) != "dtype") fail();
    return name(item(item(node, 2), 1)) + name(item(item(node, 1), 0));
  }

  std::vector<int64_t> dims(const PickleNode& node) const {
    std::vector<int64_t> sizes;
    for (const PickleNode* size : node.items) {
      const double value = number(*size);
      if (!(std::abs(value) < 1e15)) fail();
      sizes.push_back(static_cast<int64_t>(value));
    }
    return sizes;
  }

  std::string place_;
  const char* expected_;
};

}  // namespace

Pickle Pickle::read(const std::string& path) { return {read_file(path, kMaxPickleBytes), path}; }

Pickle::Pickle(std::string bytes, std::string origin) : origin_(std::move(origin)) {
  root_ = &unpickle(heap_->texts.emplace_back(std::move(bytes)), *heap_, origin_);
  if (root_->kind != PickleNode::Kind::dictionary) {
    throw InputError(origin_ + ": is a pickle, but not of a dictionary");
  }
}

const PickleNode* Pickle::find(std::string_view key) const {
  for (size_t i = 0; i + 1 < root_->items.size(); i += 2) {
    if (root_->items[i]->text == key) return root_->items[i + 1];
  }
  return nullptr;
}

std::string Pickle::place(std::string_view key) const {
  return fmt::format("{}: \"{}\"", origin_, key);
}

const PickleNode& Pickle::at(std::string_view key) const {
  const PickleNode* node = find(key);
  if (node == nullptr) throw InputError(place(key) + " is missing");
  return *node;
}

NumpyArray Pickle::array(std::string_view key) const {
  return ValueReader(place(key), "a NumPy array").array(at(key));
}

std::vector<double> Pickle::numbers(std::string_view key) const {
  const ValueReader reader(place(key), "a list or array of numbers");
  const PickleNode& node = at(key);
  std::vector<double> values;
  if (node.kind == PickleNode::Kind::list) {
    for (const PickleNode* item : node.items) values.push_back(reader.number(*item));
  } else {
    const NumpyArray elements = reader.array(node);
    for (size_t i = 0; i < elements.size(); ++i) values.push_back(elements[i]);
  }
  return values;
}

std::vector<std::string> Pickle::texts(std::string_view key) const {
  const ValueReader reader(place(key), "a list of names");
  std::vector<std::string> values;
  for (const PickleNode* item : reader.as(PickleNode::Kind::list, at(key)).items) {
    values.push_back(reader.name(*item));
  }
  return values;
}

std::vector<std::pair<std::string, double>> Pickle::table(std::string_view key) const {
  const ValueReader reader(place(key), "a dictionary of numbers");
  const auto& items = reader.as(PickleNode::Kind::dictionary, at(key)).items;
  std::vector<std::pair<std::string, double>> rows;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    const bool named = items[i]->kind == PickleNode::Kind::text;
    rows.emplace_back(
        named ? reader.name(*items[i]) : fmt::format("{:.0f}", reader.number(*items[i])),
        reader.number(*items[i + 1]));
  }
  return rows;
}

}  // namespace fastnet::data
