#pragma once

#include <string>
#include <string_view>

namespace fastnet::text {

// A user's text, fit for one line of a terminal or a table: control characters, and bytes that are
// not UTF-8, are spelt \t, \n or \xNN. Escaping it again changes nothing.
std::string escape(std::string_view raw, bool keep_newlines = false);

}  // namespace fastnet::text
