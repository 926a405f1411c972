#pragma once

// Flags that several commands share.

#include <optional>

#include "fastnet/config/network_files.h"
#include "fastnet/runtime/backends.h"
#include "tools/flags.h"

namespace fastnet::tools {

// --layer-params, --plugin and --strict. The caller declares NET.cfg, for `files.path`.
void declare_network(Flags& flags, NetworkFiles& files);
// --plugin alone, for commands that take their network from a checkpoint.
void declare_overrides(Flags& flags, NetworkFiles& files);  // --set
void declare_plugins(Flags& flags, std::vector<std::string>& plugins);
// --input CxHxW
Flag declare_input(Flags& flags, std::optional<Shape>& input);
// --device, --precision, --deterministic, --threads and --disable-pass
void declare_compute(Flags& flags, ComputeOptions& options);

}  // namespace fastnet::tools
