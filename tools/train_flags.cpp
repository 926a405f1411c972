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

void declare_setting(Flags& flags, const Setting& setting) {
  if (setting.help.empty()) return;
  const std::string name = "--" + setting.name;
  const auto parse = [setting](const std::string& text) { setting.parse(text); };
  const auto by_type = [&](auto* value) { return declare(flags, name, *value, setting.help); };
  Flag flag = setting.word.empty() ? std::visit(by_type, setting.field)
                                   : flags.add(name, "N|" + setting.word, parse, setting.help);
  flag.group(setting.group);
  if (name == "--freeze" || name == "--target") flag.joined();
}

void declare_training(Flags& flags, TrainOptions& options) {
  declare_network(flags, options.network);
  declare_overrides(flags, options.network);
  for (const Setting& setting : settings_of(options)) declare_setting(flags, setting);
  declare_compute(flags, options.job.compute);
}

void note_omitted(const Flags& flags, TrainOptions& options) {
  for (const Setting& setting : settings_of(options)) {
    if (!flags.given("--" + setting.name)) options.omitted.insert(setting.name);
  }
}

}  // namespace fastnet::tools
