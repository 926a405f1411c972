#include "parser/scope.h"

#include <fmt/core.h>

#include <utility>

#include "parser/limits.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet::parser {
namespace {

std::map<std::string, Entry> counters(const Copy& copy) {
  std::map<std::string, Entry> entries;
  for (const auto& [key, count] : {std::pair{"i", copy.i}, {"stage", copy.stage}, {"n", copy.n}}) {
    entries[key] = {key, std::to_string(count)};
  }
  return entries;
}

}  // namespace

bool is_template(const Section& section) {
  return section.name.find("%(") != std::string::npos && section.entries.contains("repeat");
}

void Expansion::error(const Place& place, std::string message) {
  failed_ = true;
  if (!stopped_) diagnostics_.error(place, std::move(message));
}

std::optional<std::string> Expansion::use(Section& section, Entry& entry) {
  if (stopped_) return std::nullopt;
  std::optional<std::string> value = section.use(entry, diagnostics_);
  failed_ = failed_ || !value;
  if (value) spend(value->size(), entry.place);
  return value;
}

bool Expansion::spend(size_t bytes, const Place& place) {
  bytes_ += bytes;
  if (bytes_ > kMaxExpandedBytes) {
    stop(place, fmt::format("expanding the blocks takes more text than the limit of {} MiB",
                            kMaxExpandedBytes >> 20));
  }
  return !stopped_;
}

bool Expansion::spend(const Section& section) {
  size_t bytes = section.name.size() + sizeof("[]");
  for (const auto& [key, entry] : section.entries) {
    bytes += key.size() + entry.value.size() + sizeof("=");
  }
  return spend(bytes, section.place);
}

void Expansion::stop(const Place& place, std::string why) {
  error(place, std::move(why));
  stopped_ = true;
}

Instance::Instance(const Section& written, Scope scope,
                   const std::shared_ptr<const std::string>& use, Expansion& expansion)
    : section_(std::make_shared<Section>(written)),
      scope_(std::move(scope)),
      expansion_(&expansion) {
  section_->place.use = use;
  for (auto& [key, entry] : section_->entries) entry.place.use = use;
}

// A name is looked for among the counters, the block's arguments, the section and [DEFAULT].
std::optional<std::string> Instance::evaluate(Entry& entry, Expansion& expansion) {
  if (scope_) scope_->defaults = section_;
  Section innermost{.name = section_->name, .defaults = scope_ ? scope_ : section_};
  if (copy_) innermost.entries = counters(*copy_);
  // Only what a substitution names counts as used: the layer has yet to ask for its keys.
  Entry unmarked = entry;
  return expansion.use(innermost, unmarked);
}

Place Instance::place_of(const std::string& key) const {
  const Entry* const entry = section_->find(key);
  return entry != nullptr ? entry->place : place();
}

std::string Instance::name() {
  Entry entry{"the name", section_->name, place()};
  return evaluate(entry, *expansion_).value_or(section_->name);
}

std::string Instance::type() {
  Entry* const entry = section_->find("type");
  if (entry == nullptr) return "";
  Diagnostics unreported;
  Expansion quiet(unreported);
  return evaluate(*entry, quiet).value_or("");
}

std::optional<std::string> Instance::value(const std::string& key) {
  Entry* const entry = section_->find(key);
  if (entry == nullptr) return std::nullopt;
  entry->used = true;
  return evaluate(*entry, *expansion_);
}

std::optional<Entry> Instance::take(const std::string& key) {
  auto node = section_->entries.extract(key);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

std::optional<std::vector<int>> Instance::take_repeat() {
  std::optional<Entry> entry = take("repeat");
  if (!entry) return std::nullopt;
  const std::string text = evaluate(*entry, *expansion_).value_or("0");
  std::vector<int> counts;
  for (const std::string& item : split_list(text)) {
    const int64_t count = parse_integer(item).value_or(-1);
    if (count < 0 || std::cmp_greater(count, kMaxLayers)) {
      counts.clear();
      break;
    }
    counts.push_back(static_cast<int>(count));
  }
  if (counts.empty()) {
    expansion_->error(entry->place,
                      fmt::format("repeat must be a whole number from 0 to the limit of {}, or one "
                                  "for each stage, not {}",
                                  kMaxLayers, quote(text)));
  }
  return counts;
}

bool Instance::take_condition() {
  std::optional<Entry> entry = take("if");
  if (!entry) return true;
  std::optional<std::string> text = evaluate(*entry, *expansion_);
  const bool names_argument = text && scope_ && scope_->entries.contains(lower(*text));
  if (names_argument || (text && !parse_boolean(*text))) {
    entry->value = "%((" + *text + "))s";
    text = evaluate(*entry, *expansion_);
  }
  return text && parse_boolean(*text).value_or(true);
}

Instance Instance::repeated(const Copy& copy) const {
  Instance instance(*section_, scope_, place().use, *expansion_);
  instance.copy_ = copy;
  std::string& name = instance.section_->name;
  if (name.find("%(") != std::string::npos) return instance;
  // As PyTorch numbers the modules of a Sequential.
  if (name == ".") name.clear();
  name += copy.stages > 1 ? ".%(stage)s.%(i)s" : ".%(i)s";
  return instance;
}

std::optional<std::string> Instance::argument(Entry& entry) {
  std::optional<std::string> text = evaluate(entry, *expansion_);
  if (!text || !copy_) return text;
  const std::vector<std::string> items = split_list(*text);
  const bool staged = copy_->stages > 1;
  const int count = staged ? copy_->stages : copy_->copies;
  if (items.size() <= 1) return text;
  if (std::ssize(items) == count) return items[staged ? copy_->stage : copy_->n];
  expansion_->error(entry.place,
                    fmt::format("{} has {} values; give one, or one for each {}, of which there "
                                "are {}",
                                entry.key, items.size(), staged ? "stage" : "copy", count));
  return std::nullopt;
}

std::optional<Scope> Instance::bind(const std::string& block, const Section& header,
                                    const std::string& name,
                                    const std::shared_ptr<const std::string>& use) {
  const Scope scope = Instance(header, {}, use, *expansion_).section_;
  scope->name = name;
  std::vector<std::string> known;
  for (const auto& [key, entry] : header.entries) known.push_back(entry.key);
  bool sound = true;
  for (auto& [key, entry] : section_->entries) {
    if (key == "type" || key == "inputs") continue;
    std::optional<std::string> value;
    if (header.entries.contains(key)) {
      value = argument(entry);
    } else {
      const std::string hint = suggestion(entry.key, known);
      const std::string choices = known.empty() ? "; it takes none" : "; it takes " + join(known);
      expansion_->error(entry.place, "block " + quote(block) + " has no argument " +
                                         quote(entry.key) + (hint.empty() ? choices : hint));
    }
    sound = sound && value;
    if (value) scope->entries[key].value = escape(*value);
  }
  if (!sound) return std::nullopt;

  scope->entries.merge(counters(copy_.value_or(Copy{})));
  scope->entries.emplace("name", Entry{"name", escape(name)});
  for (auto& [key, entry] : scope->entries) {
    if (entry.value.empty()) {
      expansion_->error(place(), "block " + quote(block) + " needs a value for " + entry.key);
      return std::nullopt;
    }
  }
  // Defaults may be worked out from the other arguments.
  for (auto& [key, entry] : scope->entries) {
    const std::optional<std::string> value = expansion_->use(*scope, entry);
    if (!value) return std::nullopt;
    entry.value = escape(*value);
  }
  return scope;
}

Section Instance::finish(const std::string& name) && {
  section_->name = name;
  for (auto& [key, entry] : section_->entries) {
    entry.value = escape(evaluate(entry, *expansion_).value_or(""));
  }
  return *section_;
}

}  // namespace fastnet::parser
