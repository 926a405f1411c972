#pragma once

// How a section of a block gets its values: from the block's arguments, and its place in a repeat.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parser/sections.h"

namespace fastnet::parser {

// What %(key)s sees before a section's own keys. Null stands for nothing.
using Scope = std::shared_ptr<Section>;

// Whether the section is repeated under a name that it computes, such as [conv%(i)s].
bool is_template(const Section& section);

// Keeps count of an expansion's mistakes, and of the text that it has been through.
class Expansion {
 public:
  explicit Expansion(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  void error(const Place& place, std::string message);
  std::optional<std::string> use(Section& section, Entry& entry);
  // Whether the work may go on. Sections that are left out count too, which bounds the time.
  bool spend(size_t bytes, const Place& place);
  bool spend(const Section& section);
  void stop(const Place& place, std::string why);

  bool failed() const { return failed_; }

 private:
  Diagnostics& diagnostics_;
  size_t bytes_ = 0;
  bool failed_ = false;
  bool stopped_ = false;
};

// One copy of a repeated section.
struct Copy {
  int i = 0;  // within its stage
  int stage = 0;
  int n = 0;  // among all
  int copies = 1;
  int stages = 1;
};

// A section on its way to being a layer, or a use of a block.
class Instance {
 public:
  Instance(const Section& written, Scope scope, const std::shared_ptr<const std::string>& use,
           Expansion& expansion);

  const Place& place() const { return section_->place; }
  Place place_of(const std::string& key) const;
  std::string name();
  std::string type();  // reports nothing
  std::optional<std::string> value(const std::string& key);

  // These remove the key, which no layer is to see.
  std::optional<Entry> take(const std::string& key);
  std::optional<std::vector<int>> take_repeat();  // the copies in each stage
  bool take_condition();

  Instance repeated(const Copy& copy) const;
  // The scope of a block's members, with this section's keys as the arguments.
  std::optional<Scope> bind(const std::string& block, const Section& header,
                            const std::string& name, const std::shared_ptr<const std::string>& use);
  Section finish(const std::string& name) &&;

 private:
  std::optional<std::string> evaluate(Entry& entry, Expansion& expansion);
  std::optional<std::string> argument(Entry& entry);

  std::shared_ptr<Section> section_;
  Scope scope_;
  std::optional<Copy> copy_;
  Expansion* expansion_;
};

}  // namespace fastnet::parser
