#include "tools/train_flags.h"

#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/core/file.h"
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

checkpoint::Record saved_settings(const std::string& run) {
  if (!is_directory(run)) return {};
  for (const std::string& name : checkpoint::list_steps(run)) {
    const std::string path = run + "/" + name + "/" + checkpoint::kManifestFile;
    try {
      return checkpoint::parse_manifest(read_file(path, checkpoint::kMaxManifestBytes), path)
          .settings;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): rank 0 will report it
    }
  }
  return {};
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

launch::JobShape shape_of(TrainOptions options) {
  const checkpoint::Record saved = saved_settings(options.checkpoint_dir);
  for (const Setting& setting : settings_of(options)) {
    if (options.omitted.contains(setting.name)) setting.read_from(saved);
  }
  validate(options);
  const bool per_node = options.masters == TrainOptions::kMasterPerNode;
  const std::string& device = options.job.compute.device;
  const std::string& rule = options.policy.rule;
  return {.resumable = !options.checkpoint_dir.empty(),
          .sync = options.mode == "sync",
          .masters = per_node ? 1 : static_cast<int>(options.masters),
          .master_per_node = per_node,
          .may_choose_masters = options.mode != "sync" && options.omitted.contains("masters") &&
                                (rule == "auto" || rule == "rounds") && options.factors != "on",
          .uses_every_gpu = device == "auto" || device == "cuda",
          .global_batch_given = options.global_batch_size > 0,
          .max_minutes = options.max_minutes};
}

}  // namespace fastnet::tools
