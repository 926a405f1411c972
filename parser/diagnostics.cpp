#include "parser/diagnostics.h"

#include "parser/text.h"

namespace fastnet::parser {

std::string to_string(const Place& place) {
  if (place.line == 0) return place.file;
  return place.file + ":" + std::to_string(place.line) + (place.use ? ": " + *place.use : "");
}

// A mistake in a block is reported for the first use that meets it.
void Diagnostics::add(Messages& messages, const Place& place, std::string message) {
  const auto same_line = messages.lower_bound({place, ""});
  if (place.use && same_line != messages.end() && !(place < same_line->first) &&
      same_line->first.use != place.use) {
    return;
  }
  messages.emplace(place, std::move(message));
}

void Diagnostics::error(const Place& place, std::string message) {
  if (!full()) add(errors_, place, std::move(message));
}

void Diagnostics::warn(const Place& place, std::string message) {
  if (warnings_.size() < kMaxErrors) add(warnings_, place, std::move(message));
}

std::vector<std::string> Diagnostics::warnings() const {
  std::vector<std::string> lines;
  for (const auto& [place, message] : warnings_) lines.push_back(to_string(place) + ": " + message);
  return lines;
}

std::string Diagnostics::report() const {
  Messages all = errors_;
  for (const auto& [place, message] : warnings_) all.emplace(place, "warning: " + message);
  std::vector<std::string> lines;
  for (const auto& [place, message] : all) lines.push_back(to_string(place) + ": " + message);
  if (full()) lines.push_back("stopped after " + std::to_string(kMaxErrors) + " errors");
  return join(lines, "\n");
}

}  // namespace fastnet::parser
