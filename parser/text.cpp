#include "parser/text.h"

#include <algorithm>
#include <cstdint>

namespace fastnet::parser {
namespace {

constexpr char32_t kReplacement = 0xfffd;
constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

bool is_trailing(char c) { return (static_cast<uint8_t>(c) & 0xc0) == 0x80; }

void append_utf8(std::string& out, char32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  const int trailing = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  out += static_cast<char>((0xff80 >> trailing) | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 63));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return kReplacement;
    const auto first = static_cast<uint8_t>(bytes[at]);
    const auto second = static_cast<uint8_t>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xfc00) == 0xd800 && (unit(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    } else if ((code & 0xf800) == 0xd800) {
      code = kReplacement;
    }
    append_utf8(out, code);
  }
  return out;
}

std::string from_utf8_or_latin1(std::string_view bytes) {
  std::string out;
  while (!bytes.empty()) {
    const size_t length = sequence_length(bytes);
    if (length == 0) append_utf8(out, static_cast<uint8_t>(bytes[0]));
    out += bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string to_utf8(std::string_view bytes) {
  // A .cfg file starts with an ASCII character, so without a mark a zero byte gives UTF-16 away.
  const bool long_enough = bytes.size() >= 2;
  if (bytes.starts_with("\xfe\xff") || (long_enough && bytes[0] == 0)) {
    return from_utf16(bytes, true);
  }
  if (bytes.starts_with("\xff\xfe") || (long_enough && bytes[1] == 0)) {
    return from_utf16(bytes, false);
  }
  return from_utf8_or_latin1(bytes);
}

}  // namespace

size_t sequence_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + static_cast<size_t>(lead >= 0xe0) + static_cast<size_t>(lead >= 0xf0);
  if (text.size() < length || !std::ranges::all_of(text.substr(1, length - 1), is_trailing)) {
    return 0;
  }
  const auto second = static_cast<uint8_t>(text[1]);
  const bool overlong = (lead == 0xe0 && second < 0xa0) || (lead == 0xf0 && second < 0x90);
  const bool no_character = (lead == 0xed && second > 0x9f) || (lead == 0xf4 && second > 0x8f);
  return overlong || no_character ? 0 : length;
}

std::vector<std::string> decode_lines(std::string_view bytes) {
  const std::string text = to_utf8(bytes);
  std::vector<std::string> lines(1);
  for (std::string_view rest = text; !rest.empty();) {
    size_t taken = 1;
    if (rest.starts_with(kUtf8Mark)) {  // files that were joined have one in the middle
      taken = kUtf8Mark.size();
    } else if (rest.starts_with(kNoBreakSpace)) {  // from text pasted out of a web page
      taken = kNoBreakSpace.size();
      lines.back() += ' ';
    } else if (rest[0] == '\r' || rest[0] == '\n') {
      taken = rest.starts_with("\r\n") ? 2 : 1;
      lines.emplace_back();
    } else {
      lines.back() += rest[0];
    }
    rest.remove_prefix(taken);
  }
  return lines;
}

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return out;
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < items.size(); ++i) out.append(i == 0 ? "" : separator).append(items[i]);
  return out;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 100;
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string out = "\"";
  for (const char c : text) {
    if (out.size() > kLongest && !is_trailing(c)) return out + "...\"";
    const auto byte = static_cast<uint8_t>(c);
    if (c == '\n') {
      out += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      out += {'\\', 'x', kHexDigits[byte / 16], kHexDigits[byte % 16]};
    } else {
      out += c;
    }
  }
  return out + '"';
}

bool is_misspelling(std::string_view word, std::string_view of) {
  // Any two letters differ by one change, so that is no evidence.
  if (word == of || std::max(word.size(), of.size()) < 2) return false;
  const size_t shared = std::ranges::mismatch(word, of).in1 - word.begin();
  word.remove_prefix(shared);
  of.remove_prefix(shared);
  if (word.size() > of.size()) return word.substr(1) == of;
  if (word.size() < of.size()) return word == of.substr(1);
  if (word.substr(1) == of.substr(1)) return true;
  return word[0] == of[1] && word[1] == of[0] && word.substr(2) == of.substr(2);
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string typed = lower(word);
  for (const std::string& candidate : candidates) {
    if (candidate.size() > typed.size() + 1 || typed.size() > candidate.size() + 1) continue;
    const std::string known = lower(candidate);
    if (typed == known || is_misspelling(typed, known)) {
      return "; did you mean " + quote(candidate) + "?";
    }
  }
  return "";
}

}  // namespace fastnet::parser
