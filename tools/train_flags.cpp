#include "tools/train_flags.h"

#include "fastnet/core/format.h"
#include "tools/common_flags.h"

namespace fastnet::tools {
namespace {

template <class T>
Flag declare(Flags& flags, const std::string& name, T& value, const std::string& help) {
  return flags.add(name, value, help);
}

Flag declare(Flags& flags, const std::string& name, std::optional<double>& value,
             const std::string& help) {
  const auto parse = [&value](const std::string& text) {
    from_text("its value", text, value.emplace());
  };
  return flags.add(name, "X", parse, help);
}

}  // namespace

void declare_training(Flags& flags, TrainOptions& options) {
  declare_network(flags, options.network);
  declare_overrides(flags, options.network);
  for (const Setting& setting : settings_of(options)) {
    if (setting.help.empty()) continue;
    if (!setting.word.empty()) {
      const auto parse = [setting](const std::string& text) { setting.parse(text); };
      flags.add("--" + setting.name, "N|" + setting.word, parse, setting.help).group(setting.group);
      continue;
    }
    std::visit(
        [&](auto* value) {
          declare(flags, "--" + setting.name, *value, setting.help).group(setting.group);
        },
        setting.field);
  }
  declare_compute(flags, options.job.compute);
}

void note_omitted(const Flags& flags, TrainOptions& options) {
  for (const Setting& setting : settings_of(options)) {
    if (!flags.given("--" + setting.name)) options.omitted.insert(setting.name);
  }
}

}  // namespace fastnet::tools
