#include "tools/original_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "fastnet/core/error.h"
#include "fastnet/core/format.h"

namespace fastnet::tools {
namespace {

struct Spelling {
  const char* original;
  const char* ours;  // a Setting's name
};

constexpr std::array<Spelling, 11> kRespelt{{
    {"data_dir", "data"},
    {"train_range", "train-range"},
    {"test_range", "test-range"},
    {"save_freq", "save-every"},
    {"test_freq", "test-every"},
    {"learning_rate", "rate-scale"},
    {"adjust_freq", "adjust-every"},
    {"factor", "adjust-factor"},
    {"batch_size", "batch-size"},
    {"num_epoch", "epochs"},
    {"num_batch", "stop-after"},
}};

// Only the staged trainers read these, and scripts pass them to the others too.
constexpr std::array kStageFlags{"frag_epoch", "replaynet_epoch", "num_caterange_list",
                                 "num_group_list"};

[[noreturn]] void refuse_stages(const std::string& flag, const std::string& value) {
  throw InputError(
      fmt::format("--{} {}: training in stages is not supported; run each stage as a "
                  "run of its own, and start it with --init-from the one before",
                  flag, value));
}

// Sets a setting from text, unless the user has set it. Returns whether it did.
bool set_if_omitted(TrainOptions& options, const std::string& name, const std::string& text,
                    const std::string& place) {
  if (options.omitted.erase(name) == 0) return false;
  const std::vector<Setting> settings = settings_of(options);
  std::visit(
      [&](auto* value) {
        if constexpr (requires { value->emplace(); }) {
          from_text(place, text, value->emplace());
        } else {
          from_text(place, text, *value);
        }
      },
      std::ranges::find(settings, name, &Setting::name)->field);
  return true;
}

// A number may be written as a list, with an element for each stage.
std::string only_stage(const std::string& flag, const std::string& text) {
  if (text.find(',') != std::string::npos) refuse_stages(flag, text);
  return text.starts_with('[') && text.ends_with(']') ? text.substr(1, text.size() - 2) : text;
}

void apply_provider(const std::string& provider, TrainOptions& options) {
  const auto suggest = [&](const char* name, const char* text) {
    set_if_omitted(options, name, text, "--data_provider");
  };
  if (provider == "imagenetcategroup") refuse_stages("data_provider", provider);
  if (provider == "cifar10") suggest("input", "3x32x32");
  if (provider != "imagenet" && provider != "cropped-cifar10") return;
  suggest("input", provider == "imagenet" ? "3x224x224" : "3x24x24");
  suggest("crop", "random");
  suggest("mirror", "true");
}

}  // namespace

void OriginalFlags::declare(Flags& flags) {
  const auto add = [&](const std::string& name, const std::string& help) {
    return flags.add("--" + name, values_[name], help).group("The original fastnet's flags");
  };
  add("param_file", "NET.cfg").same_as("NET.cfg");
  add("checkpoint_dir", "The folder that holds the run directory");
  add("test_id", "The run directory's name");
  add("data_provider", "Sets --input, --crop and --mirror")
      .choices({"cifar10", "cropped-cifar10", "imagenet", "imagenetcategroup"});
  add("trainer", "The first three are supported")
      .choices({"normal", "minibatch", "autostop", "layerwise", "catewise", "categroup"});
  for (const Spelling& spelling : kRespelt) {
    const std::string ours = fmt::format("--{}", spelling.ours);
    add(spelling.original, ours).same_as(ours);
  }
  add("output_dir", "After training, write the last fc layer's input there, as .npy files");
  add("output_method", "Ignored: features go to disk").choices({"disk", "memory"});
  for (const char* name : kStageFlags) add(name, "Ignored: for the staged trainers");
}

void OriginalFlags::translate(const Flags& flags, TrainOptions& options) {
  const std::string& trainer = values_["trainer"];
  if (trainer == "layerwise" || trainer.starts_with("cate")) refuse_stages("trainer", trainer);
  if (trainer == "autostop") set_if_omitted(options, "autostop", "true", "--trainer");
  if (trainer == "minibatch") {
    if (values_["num_batch"].empty()) throw InputError("--trainer minibatch needs --num_batch");
    options.test_at_stop = true;
  } else if (!trainer.empty()) {
    values_["num_batch"].clear();  // the other trainers ignored it
  }

  for (const Spelling& spelling : kRespelt) {
    const std::string name = spelling.original;
    std::string text = values_[name];
    if (text.empty()) continue;
    if (name == "learning_rate" || name == "num_batch") text = only_stage(name, text);
    if (!set_if_omitted(options, spelling.ours, text, "--" + name)) {
      throw InputError(
          fmt::format("--{} and --{} are the same; give only one", name, spelling.ours));
    }
  }
  apply_provider(values_["data_provider"], options);

  if (!values_["param_file"].empty()) {
    if (!options.network.path.empty()) throw InputError("--param_file is NET.cfg; give only one");
    options.network.path = values_["param_file"];
    // The original's default. A resumed run keeps its own, since the setting stays omitted.
    if (options.omitted.contains("epochs")) options.epochs = 30;
  }
  if (!flags.given("--checkpoint_dir") && !flags.given("--test_id")) return;
  // A --config file's `checkpoint_dir` arrives as --checkpoint-dir.
  const std::string folder = values_["checkpoint_dir"] + options.checkpoint_dir;
  if (values_["test_id"].empty() ||
      values_["checkpoint_dir"].empty() == options.checkpoint_dir.empty()) {
    throw InputError("give either --checkpoint_dir and --test_id together, or --checkpoint-dir");
  }
  options.checkpoint_dir = folder + "/" + values_["test_id"];
}

}  // namespace fastnet::tools
