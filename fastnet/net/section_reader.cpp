#include "fastnet/net/section_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "parser/text.h"

namespace fastnet {

using parser::lower;
using parser::quote;

SectionReader::SectionReader(parser::LayerSpec& layer, LayerContext context,
                             parser::Diagnostics& diagnostics)
    : layer_(layer), context_(std::move(context)), diagnostics_(diagnostics) {
  // The parser has read these.
  asked_["type"] = {"type"};
  if (!layer.is_data()) asked_["inputs"] = {"inputs"};
}

std::optional<std::string> SectionReader::read(std::string_view key, bool tunable) {
  asked_[lower(key)] = {std::string(key), tunable};
  // The params file may override this entry, which is then no stray key.
  if (parser::Entry* defined = layer_.definition.find(key)) defined->used = true;
  parser::Section* const section = section_with(key);
  if (section == nullptr) return std::nullopt;
  std::optional<std::string> value = section->use(*section->find(key), diagnostics_);
  if (!value) fail(key);
  return value;
}

bool SectionReader::was_asked(std::string_view key) const { return asked_.contains(lower(key)); }

parser::Section* SectionReader::section_with(std::string_view key) const {
  const auto asked = asked_.find(lower(key));
  const bool tunable = asked != asked_.end() && asked->second.tunable;
  if (tunable && layer_.params && layer_.params->find(key) != nullptr) return &*layer_.params;
  return layer_.definition.find(key) != nullptr ? &layer_.definition : nullptr;
}

parser::Place SectionReader::place_of(std::string_view key) const {
  parser::Section* const section = section_with(key);
  return section != nullptr ? section->find(key)->place : layer_.definition.place;
}

std::string SectionReader::subject() const { return "layer " + quote(layer_.name); }

std::vector<std::string> SectionReader::keys() const {
  std::vector<std::string> keys;
  for (const auto& [name, key] : asked_) keys.push_back(key.spelling);
  return keys;
}

void SectionReader::fail(std::string_view key) {
  failed_.insert(lower(key));
  const auto asked = asked_.find(lower(key));
  if (asked == asked_.end() || !asked->second.tunable) doubt_shapes();
}

void SectionReader::missing(std::string_view key) {
  if (failed_.contains(lower(key))) return;
  fail(key);
  missing_.emplace_back(key);
}

void SectionReader::reject(std::string_view key, const std::string& problem) {
  if (failed_.contains(lower(key))) return;
  fail(key);
  diagnostics_.error(place_of(key), subject() + ": " + problem);
}

void SectionReader::misfit(std::string_view key, const std::string& problem) {
  misfits_.emplace_back(place_of(key), subject() + ": " + problem);
}

void SectionReader::warn(std::string_view key, const std::string& problem) {
  diagnostics_.warn(place_of(key), subject() + ": " + problem);
}

bool SectionReader::finish(bool asked_all, bool has_params_file) {
  report_unused(layer_.definition, asked_all);
  if (layer_.params) report_unused(*layer_.params, asked_all);
  report_missing(has_params_file);
  // Later misfits follow from the value that stood in after the first.
  if (sound_ && !misfits_.empty()) diagnostics_.error(misfits_[0].first, misfits_[0].second);
  return sound_ && misfits_.empty();
}

void SectionReader::report_unused(parser::Section& section, bool asked_all) {
  const std::vector<std::string> known = keys();
  for (const auto& [name, entry] : section.entries) {
    if (entry.used) continue;
    const std::string stray = subject() + " has no option " + quote(entry.key);
    if (asked_.contains(name)) {
      diagnostics_.warn(entry.place,
                        fmt::format("{}: {} has no effect in a layer-params file; set "
                                    "it in {}",
                                    subject(), entry.key, layer_.definition.place.file));
    } else if (const std::string meant = intended_key(entry, known); !meant.empty()) {
      diagnostics_.error(entry.place, stray + "; did you mean " + quote(meant) + "?");
      fail(meant);
      std::erase(missing_, meant);
    } else if (asked_all) {
      diagnostics_.warn(entry.place,
                        stray + ", so it has no effect" + familiar_key_hint(entry, known));
    }
  }
}

void SectionReader::report_missing(bool has_params_file) {
  std::vector<std::string> defining;
  std::vector<std::string> tunable;
  for (const std::string& key : missing_) {
    (asked_[lower(key)].tunable ? tunable : defining).push_back(key);
  }
  const auto report = [this](const std::vector<std::string>& keys, const parser::Section& section,
                             std::string_view fix) {
    if (keys.empty()) return;
    diagnostics_.error(section.place, fmt::format("{} needs a value for {}{}", subject(),
                                                  parser::join(keys), fix));
  };
  report(defining, layer_.definition, "");
  report(tunable, layer_.params ? *layer_.params : layer_.definition,
         has_params_file || context_.dialect == Dialect::fastnet
             ? ""
             : "; set it here, or name the companion file with --layer-params");
}

std::string intended_key(const parser::Entry& entry, const std::vector<std::string>& keys) {
  const std::string typed = lower(entry.key);
  // These are a letter from each other, but each is a real key, at worst in the wrong place.
  constexpr std::array kLookAlikes{"epsw",  "epsb",  "momw",      "momb",      "wc",       "wcb",
                                   "initw", "initb", "initwfunc", "initbfunc", "initcfunc"};
  if (std::ranges::count(kLookAlikes, typed) > 0) return "";
  const auto found = std::ranges::find_if(
      keys, [&](const std::string& key) { return parser::is_misspelling(typed, lower(key)); });
  return found == keys.end() ? "" : *found;
}

std::string familiar_key_hint(const parser::Entry& entry, const std::vector<std::string>& keys) {
  // What PyTorch, timm and Keras call our keys.
  static const std::multimap<std::string, std::string> kOurs{{"labelsmoothing", "smoothing"},
                                                             {"kernelsize", "filterSize"},
                                                             {"kernelsize", "sizeX"},
                                                             {"kernelsize", "poolSize"},
                                                             {"outchannels", "filters"},
                                                             {"outchannels", "numFilter"},
                                                             {"outfeatures", "outputs"},
                                                             {"outfeatures", "outputSize"},
                                                             {"units", "outputs"},
                                                             {"activation", "neuron"},
                                                             {"lr", "epsW"},
                                                             {"learningrate", "epsW"},
                                                             {"weightdecay", "wc"},
                                                             {"momentum", "momW"},
                                                             {"eps", "epsilon"},
                                                             {"ceilmode", "round"},
                                                             {"countincludepad", "countPadding"},
                                                             {"numgroups", "groups"},
                                                             {"scalefactor", "scale"},
                                                             {"usebias", "bias"}};
  std::string typed = lower(entry.key);
  std::erase_if(typed, [](char c) { return c == '_' || c == '-'; });
  const auto [first, last] = kOurs.equal_range(typed);
  for (const std::string& key : keys) {
    const bool translates =
        std::any_of(first, last, [&](const auto& row) { return row.second == key; });
    if (lower(key) == lower(entry.key) || (!translates && lower(key) != typed)) continue;
    return "; did you mean " + quote(key) + "?";
  }
  return "";
}

}  // namespace fastnet
