#include "parser/sections.h"

#include <algorithm>

#include "parser/limits.h"
#include "parser/substitution.h"
#include "parser/text.h"

namespace fastnet::parser {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_comment(std::string_view line) {
  const bool is_rem = lower(line.substr(0, 3)) == "rem" && (line.size() == 3 || is_space(line[3]));
  return is_rem || trim(line).starts_with('#') || trim(line).starts_with(';');
}

// Only a value's first ';' can start a comment, since schedules hold others.
std::string_view without_comment(std::string_view value) {
  const size_t first_semicolon = value.find(';');
  for (size_t i = 1; i < value.size(); ++i) {
    if ((value[i] == '#' || i == first_semicolon) && is_space(value[i - 1])) {
      return trim(value.substr(0, i));
    }
  }
  return trim(value);
}

class Reader {
 public:
  Reader(Syntax syntax, Diagnostics& diagnostics) : syntax_(syntax), diagnostics_(diagnostics) {}

  SectionFile read(const SourceFile& source) && {
    place_.file = source.name;
    if (source.text.size() > kMaxFileBytes) {
      refuse("the file is larger than the limit of " + std::to_string(kMaxFileBytes >> 20) +
             " MiB; is it a .cfg file?");
      return std::move(file_);
    }
    for (const std::string& line : decode_lines(source.text)) {
      ++place_.line;
      read_line(line);
      if (!file_.readable) break;
    }
    return std::move(file_);
  }

 private:
  void refuse(std::string why) {
    diagnostics_.error(place_, std::move(why));
    file_.readable = false;
  }

  void read_line(std::string_view line) {
    if (line.find('\0') != kNowhere) return refuse("this is not a text file; is it a .cfg file?");
    const std::string_view text = trim(line);
    if (text.empty() || is_comment(line)) return;
    const size_t indent = text.data() - line.data();
    if (continues(text, indent)) {
      entry_->value.append("\n").append(without_comment(text));
    } else if (text.starts_with('[')) {
      start_section(text);
    } else {
      add_entry(text);
      entry_indent_ = indent;
    }
  }

  // Where a whole block of entries is indented alike, they stay separate.
  bool continues(std::string_view text, size_t indent) const {
    if (syntax_ == Syntax::flat || entry_ == nullptr || indent == 0) return false;
    if (in_block_ && text.starts_with("[.")) return false;
    return indent > entry_indent_ || text.find_first_of("=:[") == kNowhere;
  }

  void start_section(std::string_view text) {
    entry_ = nullptr;
    const size_t close = text.find(']');
    const std::string name(text.substr(1, close == kNowhere ? close : close - 1));
    if (close == kNowhere) diagnostics_.error(place_, quote(text) + " lacks its closing ]");
    if (name.empty()) diagnostics_.error(place_, "a section needs a name between its brackets");
    if (name.size() > kMaxValueBytes) {
      return refuse("the name is longer than the limit of " + std::to_string(kMaxValueBytes));
    }
    const std::string_view rest = close == kNowhere ? "" : trim(text.substr(close + 1));
    if (!rest.empty() && !is_comment(rest)) {
      diagnostics_.warn(place_, quote(rest) +
                                    " after a section's name has no effect; put each "
                                    "key on a line of its own");
    }
    if (name == "DEFAULT") {
      section_ = file_.defaults.get();
      return;
    }
    const auto [first, is_new] = positions_.emplace(name, file_.sections.size());
    in_block_ = is_block_header(name) || (in_block_ && is_member(name));
    // Names that are not final yet may repeat.
    if (!is_new && !in_block_ && name.find("%(") == kNowhere) {
      section_ = &file_.sections[first->second];
      const bool merges = syntax_ == Syntax::config_parser;
      diagnostics_.warn(place_, "section " + quote(name) + " repeats that of line " +
                                    std::to_string(section_->place.line) +
                                    (merges ? " and is merged into it" : " and is another layer"));
      if (merges) return;
    }
    if (file_.sections.size() == kMaxLayers) {
      return refuse("there are more layers than the limit of " + std::to_string(kMaxLayers));
    }
    section_ = &file_.sections.emplace_back(
        Section{.name = name, .place = place_, .defaults = file_.defaults});
  }

  void add_entry(std::string_view text) {
    entry_ = nullptr;
    const size_t separator = text.find_first_of("=:");
    if (separator == kNowhere || separator == 0) {
      return diagnostics_.error(
          place_, "cannot read " + quote(text) + "; write key=value, [layer] or # comment");
    }
    const std::string key(trim(text.substr(0, separator)));
    if (section_ == nullptr) {
      return diagnostics_.error(
          place_, quote(key) + " comes before any section; put it under a [layer] or [DEFAULT]");
    }
    entry_ = &section_->entries[lower(key)];
    if (!entry_->key.empty()) {
      diagnostics_.warn(place_, "key " + quote(key) + " repeats that of line " +
                                    std::to_string(entry_->place.line) + "; the last one counts");
    }
    *entry_ = {key, std::string(without_comment(text.substr(separator + 1))), place_};
  }

  Syntax syntax_;
  Diagnostics& diagnostics_;
  SectionFile file_;
  std::map<std::string, size_t> positions_;  // of the first section of each name
  Place place_;
  Section* section_ = nullptr;
  Entry* entry_ = nullptr;  // the one that an indented line would continue
  size_t entry_indent_ = 0;
  bool in_block_ = false;
};

std::string write_section(const std::string& name, const Section& section) {
  std::vector<const Entry*> entries;
  for (const auto& [key, entry] : section.entries) entries.push_back(&entry);
  std::ranges::stable_sort(entries, {}, [](const Entry* entry) {
    return lower(entry->key) == "type" ? 0 : entry->place.line;
  });
  std::string text = "[" + name + "]\n";
  for (const Entry* entry : entries) {
    text += entry->key + "=";
    for (const char c : entry->value) text += c == '\n' ? "\n  " : std::string(1, c);
    text += "\n";
  }
  return text;
}

}  // namespace

Entry* Section::find(std::string_view key) {
  const auto found = entries.find(lower(key));
  if (found != entries.end()) return &found->second;
  return defaults ? defaults->find(key) : nullptr;
}

std::optional<std::string> Section::use(Entry& entry, Diagnostics& diagnostics) {
  entry.used = true;
  std::string value;
  const std::string problem = substitute(*this, trim(entry.value), value);
  if (problem.empty()) return value;
  diagnostics.error(entry.place, "layer " + quote(name) + ": " + entry.key + " " + problem);
  return std::nullopt;
}

SectionFile read_sections(const SourceFile& file, Syntax syntax, Diagnostics& diagnostics) {
  return Reader(syntax, diagnostics).read(file);
}

std::string write_sections(const SectionFile& file) {
  std::vector<std::string> parts;
  if (!file.defaults->entries.empty()) parts.push_back(write_section("DEFAULT", *file.defaults));
  for (const Section& section : file.sections)
    parts.push_back(write_section(section.name, section));
  return join(parts, "\n");
}

std::string escape(std::string_view value) {
  if (value.empty()) return "\"\"";
  std::string text;
  for (const char c : value) text.append(c == '%' ? 2 : 1, c);
  return text;
}

}  // namespace fastnet::parser
