#pragma once

// The syntax of a .cfg file: sections of `key=value` entries.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "parser/diagnostics.h"
#include "parser/source.h"

namespace fastnet::parser {

struct Entry {
  std::string key;  // as it was spelt
  std::string value;
  Place place;
  bool used = false;  // one that nothing uses is reported
};

struct Section {
  std::string name;
  Place place;
  std::map<std::string, Entry> entries;  // by key, in lower case
  std::shared_ptr<Section> defaults;     // the file's [DEFAULT], if this is another section

  // This section's entry or else the default one, in any case; null if there is neither.
  Entry* find(std::string_view key);
  // Marks the entry as used, and gives its value with each %(key)s and %(1 + key)s replaced.
  std::optional<std::string> use(Entry& entry, Diagnostics& diagnostics);
};

struct SectionFile {
  std::vector<Section> sections;
  std::shared_ptr<Section> defaults = std::make_shared<Section>();
  bool readable = true;  // false if the file was refused as a whole
};

enum class Syntax {
  flat,          // the original fastnet: indentation means nothing; a repeated section is another
  config_parser  // cuda-convnet: an indented line continues a value; repeated sections merge
};

SectionFile read_sections(const SourceFile& file, Syntax syntax, Diagnostics& diagnostics);
// Text that reads as the same sections.
std::string write_sections(const SectionFile& file);

// What to write as an entry's value so that use() gives `value`.
std::string escape(std::string_view value);

// `[block name]`, and the sections `[.name]` that follow it.
inline bool is_block_header(std::string_view name) { return name.starts_with("block "); }
inline bool is_member(std::string_view name) { return name.starts_with('.'); }

}  // namespace fastnet::parser
