#include "parser/arithmetic.h"

#include <muParser.h>

#include <algorithm>
#include <cmath>

namespace fastnet::parser {

Calculated calculate(const std::string& expression, const Variables& variables) {
  try {
    mu::Parser parser;
    // The library's own functions would take up likely names of keys, such as `exp` and `sum`.
    parser.ClearFun();
    parser.DefineFun(
        "floor", +[](double x) { return std::floor(x); });
    parser.DefineFun(
        "ceil", +[](double x) { return std::ceil(x); });
    parser.DefineFun(
        "round", +[](double x) { return std::round(x); });
    parser.DefineFun(
        "mod", +[](double a, double b) { return std::fmod(a, b); });
    parser.DefineFun(
        "min", +[](double a, double b) { return std::min(a, b); });
    parser.DefineFun(
        "max", +[](double a, double b) { return std::max(a, b); });
    parser.SetExpr(expression);
    const mu::varmap_type used = parser.GetUsedVar();
    for (const auto& [name, unset] : used) {
      const std::optional<double> value = variables(name);
      if (!value) return {};
      parser.DefineConst(name, *value);  // so that `i = 0` is an error, and no assignment
    }
    const double value = parser.Eval();
    if (parser.GetNumResults() != 1) return {.problem = "it is a list"};
    if (!std::isfinite(value)) return {.problem = "its result is not finite"};
    return {value};
  } catch (const mu::ParserError& error) {
    return {.problem = error.GetMsg()};
  }
}

}  // namespace fastnet::parser
