#pragma once

// An ONNX model as plain data, which keeps the library's heavy header in writer.cpp.

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "fastnet/core/shape.h"

namespace fastnet::onnx {

inline constexpr int kOpset = 13;

using Name = std::string;  // of a tensor
using Ints = std::vector<int64_t>;
using Attributes = std::map<std::string, std::variant<int64_t, float, Ints>>;

struct Net {
  struct Node {
    std::string type;
    std::vector<Name> inputs;
    Name output;
    Attributes attributes;
  };
  struct Constant {
    Name name;
    Ints dims;
    std::variant<std::vector<float>, Ints> values;
  };
  struct Port {
    Name name;
    Ints dims;  // after the batch's, which is free
  };

  // Each returns the name of what it adds, which starts with `layer`.
  Name add(const std::string& type, std::vector<Name> inputs, Attributes attributes = {}) {
    nodes.push_back({type, std::move(inputs), next_name(type), std::move(attributes)});
    return nodes.back().output;
  }
  Name floats(Ints dims, std::vector<float> values) {
    constants.push_back({next_name("constant"), std::move(dims), std::move(values)});
    return constants.back().name;
  }
  Name number(float value) { return floats({}, {value}); }
  Name ints(Ints values) {
    constants.push_back({next_name("constant"), {std::ssize(values)}, std::move(values)});
    return constants.back().name;
  }
  Name reshape(const Name& x, Shape shape) {
    return add("Reshape", {x, ints({0, shape.channels, shape.height, shape.width})});
  }
  Name next_name(const std::string& stem) const {
    return layer + "/" + stem + "_" + std::to_string(nodes.size() + constants.size());
  }

  std::string layer;
  Port input;
  Port output;
  std::vector<Node> nodes;
  std::vector<Constant> constants;
  std::map<std::string, std::string> metadata;
};

// The bytes of a .onnx file.
std::string serialize(const Net& net);

}  // namespace fastnet::onnx
