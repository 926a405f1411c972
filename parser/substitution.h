#pragma once

#include <string>
#include <string_view>

#include "parser/sections.h"

namespace fastnet::parser {

// Appends `text` to `out` with each %(key)s and %(arithmetic)s replaced, and marks the keys that it
// reads as used. Returns what is wrong, if anything.
std::string substitute(Section& section, std::string_view text, std::string& out);

}  // namespace fastnet::parser
