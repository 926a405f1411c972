#include "parser/substitution.h"

#include <fmt/core.h>

#include <algorithm>

#include "parser/arithmetic.h"
#include "parser/limits.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet::parser {
namespace {

// Each step returns what is wrong, if anything.
class Substitution {
 public:
  explicit Substitution(Section& section) : section_(section) {}

  std::string append_text(std::string_view text, std::string& out) {
    if (text == "\"\"") return "";
    while (!text.empty()) {
      const size_t plain = std::min(text.find('%'), text.size());
      if (out.size() + plain > kMaxValueBytes) {
        return fmt::format("is longer than the limit of {} bytes", kMaxValueBytes);
      }
      out += text.substr(0, plain);
      text.remove_prefix(plain);
      if (text.starts_with("%%")) {
        out += '%';
        text.remove_prefix(2);
      } else if (!text.empty()) {
        const size_t close = text.find(")s");
        if (!text.starts_with("%(") || close == std::string_view::npos) {
          return "has a lone %; write %% or %(key)s";
        }
        const std::string inside(text.substr(2, close - 2));
        std::string problem =
            section_.find(inside) != nullptr ? append_key(inside, out) : append_result(inside, out);
        if (!problem.empty()) return problem;
        text.remove_prefix(close + 2);
      }
    }
    return "";
  }

 private:
  std::string spend() {
    if (--budget_ >= 0) return "";
    return fmt::format("refers to itself, or passes the limit of {} substitutions",
                       kMaxSubstitutions);
  }

  std::string append_key(const std::string& key, std::string& out) {
    Entry* const source = section_.find(key);
    if (source == nullptr) return "uses " + quote(key) + ", which is not here or in [DEFAULT]";
    source->used = true;
    const std::string problem = spend();
    return problem.empty() ? append_text(trim(source->value), out) : problem;
  }

  std::string append_result(const std::string& expression, std::string& out) {
    std::string problem = spend();
    if (!problem.empty()) return problem;
    const Calculated result =
        calculate(expression, [&](const std::string& key) -> std::optional<double> {
          std::string text;
          problem = append_key(key, text);
          if (!problem.empty()) return std::nullopt;
          if (const auto truth = parse_boolean(text)) return *truth ? 1 : 0;
          const std::optional<double> number = parse_number(text);
          if (!number) problem = "needs a number for " + key + ", which is " + quote(text);
          return number;
        });
    if (!problem.empty()) return problem;
    if (!result.value) {
      return "has " + quote(expression) + ", which cannot be worked out: " + quote(result.problem);
    }
    // Twelve digits hide the rounding in 0.1 * 30, and adding zero drops the sign of -0.
    out += fmt::format("{:.12g}", *result.value + 0.0);
    return "";
  }

  Section& section_;
  int budget_ = kMaxSubstitutions;
};

}  // namespace

std::string substitute(Section& section, std::string_view text, std::string& out) {
  return Substitution(section).append_text(text, out);
}

}  // namespace fastnet::parser
