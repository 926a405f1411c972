#include "tools/common_flags.h"

#include "fastnet/core/format.h"

namespace fastnet::tools {

void declare_network(Flags& flags, NetworkFiles& files) {
  flags.add("--layer-params", files.layer_params, "The network's companion params file");
  declare_plugins(flags, files.plugins);
  flags.add("--strict", files.strict, "Treat warnings about the network as errors");
}

void declare_overrides(Flags& flags, NetworkFiles& files) {
  flags.add("--set", files.overrides.keys,
            "KEY=VALUE or LAYER.KEY=VALUE: overrides a key of the .cfg; may be repeated");
}

void declare_plugins(Flags& flags, std::vector<std::string>& plugins) {
  flags.add("--plugin", plugins, "A library of custom layers; may be repeated");
}

Flag declare_input(Flags& flags, std::optional<Shape>& input) {
  return flags.add(
      "--input", "CxHxW", [&input](const std::string& text) { input = parse_shape(text); },
      "The size of image that the network sees");
}

void declare_compute(Flags& flags, ComputeOptions& options) {
  const std::string group = "Device";
  flags.add("--device", options.device, "auto, cpu, cuda or cuda:K").group(group);
  flags.add("--precision", options.precision, "auto is bf16 on a GPU and fp32 on a CPU")
      .choices({"auto", "fp32", "tf32", "bf16"})
      .group(group);
  flags.add("--deterministic", options.deterministic, "Get the same bits on every run")
      .group(group);
  flags.add("--threads", options.threads, "CPU threads per rank; by default its share of the cores")
      .group(group);
  flags.add("--disable-pass", options.disabled_passes, "Switch off a rewrite; may be repeated")
      .choices(pass_names())
      .group(group);
}

}  // namespace fastnet::tools
