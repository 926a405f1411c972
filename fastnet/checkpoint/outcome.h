#pragma once

#include <optional>
#include <string>

#include "fastnet/checkpoint/record.h"

namespace fastnet::checkpoint {

inline constexpr const char* kOutcomeFile = "outcome.json";

// A run's outcome.json, or nothing if it has none that can be read.
std::optional<Record> read_outcome(const std::string& run);
// The same totals, under another status. An empty reason is left out.
Record with_status(const Record& outcome, const std::string& status, const std::string& reason);

}  // namespace fastnet::checkpoint
