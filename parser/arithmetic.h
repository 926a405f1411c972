#pragma once

#include <functional>
#include <optional>
#include <string>

namespace fastnet::parser {

// Gives a name's number, or nothing if the caller has found fault with the name.
using Variables = std::function<std::optional<double>(const std::string& name)>;

struct Calculated {
  std::optional<double> value;
  std::string problem;  // why there is no value; empty if a variable had none
};

// Works out an expression such as `4 * width` or `i == 0 ? stride : 1`.
Calculated calculate(const std::string& expression, const Variables& variables);

}  // namespace fastnet::parser
