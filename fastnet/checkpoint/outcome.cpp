#include "fastnet/checkpoint/outcome.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace fastnet::checkpoint {

std::optional<Record> read_outcome(const std::string& run) {
  const auto json = nlohmann::ordered_json::parse(std::ifstream(run + "/" + kOutcomeFile), nullptr,
                                                  /*allow_exceptions=*/false);
  if (!json.is_object()) return std::nullopt;
  Record outcome;
  for (const auto& item : json.items()) {
    const auto& value = item.value();
    Record::Value held;
    if (value.is_string()) held = value.get<std::string>();
    if (value.is_number_integer()) held = value.get<int64_t>();
    if (value.is_number_float()) held = value.get<double>();
    outcome.set(item.key(), held);
  }
  return outcome;
}

Record with_status(const Record& outcome, const std::string& status, const std::string& reason) {
  Record result;
  result.set("status", status);
  for (const auto& [key, value] : outcome.fields()) {
    if (key != "status" && key != "reason") result.set(key, value);
  }
  if (!reason.empty()) result.set("reason", reason);
  return result;
}

}  // namespace fastnet::checkpoint
