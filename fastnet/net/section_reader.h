#pragma once

// What lies behind a layer's Options: which keys it asked for, and what went wrong.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fastnet/net/options.h"
#include "parser/net_spec.h"

namespace fastnet {

class SectionReader {
 public:
  SectionReader(parser::LayerSpec& layer, LayerContext context, parser::Diagnostics& diagnostics);

  const LayerContext& context() const { return context_; }

  // The key's value. Nothing if it is absent, or if it could not be read and was reported.
  std::optional<std::string> read(std::string_view key, bool tunable);
  bool was_asked(std::string_view key) const;
  void missing(std::string_view key);
  void reject(std::string_view key, const std::string& problem);
  void misfit(std::string_view key, const std::string& problem);
  void warn(std::string_view key, const std::string& problem);
  parser::Place place_of(std::string_view key) const;
  std::string subject() const;  // `layer "conv1"`

  // Notes a value that the layer settled on, in a spelling that can be compared.
  void settle(std::string_view key, std::string value) {
    settings_[std::string(key)] = std::move(value);
  }
  const std::map<std::string, std::string>& settings() const { return settings_; }
  std::vector<std::string> keys() const;

  bool has_misfit() const { return !misfits_.empty(); }
  // From here on, the layer's shapes are guesses.
  void doubt_shapes() { sound_ = false; }
  // Reports the remaining mistakes, and returns whether the layer's shape can be trusted.
  // Unless the layer asked for all of its keys, only misspelt ones are reported.
  bool finish(bool asked_all, bool has_params_file);

 private:
  struct Key {
    std::string spelling;
    bool tunable = false;
  };

  parser::Section* section_with(std::string_view key) const;
  void fail(std::string_view key);
  void report_unused(parser::Section& section, bool asked_all);
  void report_missing(bool has_params_file);

  parser::LayerSpec& layer_;
  LayerContext context_;
  parser::Diagnostics& diagnostics_;
  std::map<std::string, Key> asked_;  // by key in lower case, like `failed_`
  std::set<std::string> failed_;      // each key gets one error at most
  std::vector<std::string> missing_;
  std::vector<std::pair<parser::Place, std::string>> misfits_;
  std::map<std::string, std::string> settings_;
  bool sound_ = true;
};

// The key among `keys` that `entry` is an evident misspelling of, or empty.
std::string intended_key(const parser::Entry& entry, const std::vector<std::string>& keys);
// `; did you mean "wc"?` if `entry` has another library's name for one of `keys`, else empty.
std::string familiar_key_hint(const parser::Entry& entry, const std::vector<std::string>& keys);

}  // namespace fastnet
