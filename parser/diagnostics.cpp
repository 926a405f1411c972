#include "parser/diagnostics.h"

#include "parser/text.h"

namespace fastnet::parser {

std::string to_string(const Place& place) {
  return place.line == 0 ? place.file : place.file + ":" + std::to_string(place.line);
}

void Diagnostics::error(const Place& place, std::string message) {
  if (!full()) errors_.emplace(place, std::move(message));
}

void Diagnostics::warn(const Place& place, std::string message) {
  if (warnings_.size() < kMaxErrors) warnings_.emplace(place, std::move(message));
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
