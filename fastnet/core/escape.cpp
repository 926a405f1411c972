#include "fastnet/core/escape.h"

#include <fmt/core.h>

#include <cstdint>

#include "parser/text.h"

namespace fastnet::text {

std::string escape(std::string_view raw, bool keep_newlines) {
  std::string out;
  while (!raw.empty()) {
    const auto lead = static_cast<uint8_t>(raw[0]);
    const size_t length = parser::sequence_length(raw);
    // Terminals obey U+0080 to U+009F too.
    const bool is_control = lead < 0x20 || lead == 0x7f ||
                            (length == 2 && lead == 0xc2 && static_cast<uint8_t>(raw[1]) < 0xa0);
    if (length > 0 && (!is_control || (keep_newlines && lead == '\n'))) {
      out += raw.substr(0, length);
      raw.remove_prefix(length);
      continue;
    }
    out += lead == '\n' ? "\\n" : (lead == '\t' ? "\\t" : fmt::format("\\x{:02x}", lead));
    raw.remove_prefix(1);
  }
  return out;
}

}  // namespace fastnet::text
