#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fastnet::parser {

// Turns a file's bytes into lines of UTF-8. It takes UTF-8 and UTF-16, with or without a byte-order
// mark, reads any other byte as Latin-1, and ends a line at LF, CRLF or CR.
std::vector<std::string> decode_lines(std::string_view bytes);

// The length of the well-formed UTF-8 sequence that `text` starts with, or 0.
size_t sequence_length(std::string_view text);

bool is_space(char c);
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

// In double quotes and fit for a terminal: shortened, with control characters spelt out.
std::string quote(std::string_view text);

// Whether one letter added, dropped or changed, or two neighbours swapped, explains `word`.
bool is_misspelling(std::string_view word, std::string_view of);
// `; did you mean "x"?` if a candidate differs from `word` by case or a misspelling, else empty.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace fastnet::parser
