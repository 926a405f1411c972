#pragma once

#include <string>
#include <vector>

#include "fastnet/checkpoint/record.h"

namespace fastnet::report {

// Rows of text, of which the first is a header and each starts with its name.
std::string draw_table(const std::vector<std::vector<std::string>>& rows);

// A row for each record, and a column for each key of the first.
std::string draw_records(const std::vector<std::string>& names,
                         const std::vector<checkpoint::Record>& records);

// A row for each setting that the runs differ in; of one run, for each that it has.
std::string compare_settings(const std::vector<std::string>& runs,
                             const std::vector<checkpoint::Record>& settings);

}  // namespace fastnet::report
