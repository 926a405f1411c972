#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/train.h"

namespace fastnet::python {

// The values of each flag, by its name on the command line without the dashes.
using Flags = std::map<std::string, std::vector<std::string>>;

// train(), inside an interpreter whose signals and clock are its own. Reports and the outcome are
// JSON. Only rank 0 gets them.
std::optional<std::string> train_with_flags(
    const std::string& network, const Flags& flags,
    const std::function<bool(const std::string& report)>& on_report);

}  // namespace fastnet::python
