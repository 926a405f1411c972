#include "fastnet/train/resume.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "fastnet/config/data_settings.h"
#include "fastnet/core/file.h"
#include "fastnet/eval/model.h"
#include "fastnet/net/plugin.h"
#include "fastnet/optim/lr_schedule.h"
#include "fastnet/train/data_identity.h"
#include "fastnet/train/fine_tune.h"
#include "fastnet/train/moving_average.h"
#include "parser/text.h"

namespace fastnet::training {
namespace {

using checkpoint::Loaded;

[[noreturn]] void refuse(const Loaded& loaded, const std::string& difference) {
  throw InputError(
      fmt::format("{}: cannot resume, because {}; undo that, or train into another "
                  "--checkpoint-dir (--init-from carries the weights over)",
                  loaded.path, difference));
}

data::DataSet open_required_data(const TrainOptions& options) {
  if (options.data.empty()) throw InputError("--data is required; see `fastnet train --help`");
  data::DataSet data = open_training_data(options);
  if (data.train.size == 0) throw InputError(options.data + ": has no training samples");
  return data;
}

// People lower rates by editing the params file, so it is read again if it is still there.
NetworkSource present_source(const NetworkFiles& files, const Loaded& loaded, bool params_named) {
  const bool read_params = params_named || is_file(files.layer_params);
  const std::string params = read_params ? files.layer_params : "";
  const NetworkSource saved = evaluation::saved_source(loaded);
  NetworkSource source =
      read_network_source(files.path.empty() ? saved.layers.name : files.path, params);
  if (params.empty()) source.params = saved.params;
  source.overrides = saved.overrides;
  return source;
}

void check_data(const data::DataSet& data, const Progress& progress, const Loaded& loaded) {
  const std::vector<std::string>& saved = loaded.checkpoint.classes;
  const auto [now, then] = std::ranges::mismatch(data.classes, saved);
  if (now != data.classes.end() && then != saved.end()) {
    refuse(loaded, fmt::format("the data has the class {} where it had {}", parser::quote(*now),
                               parser::quote(*then)));
  }
  if (data.classes.size() != saved.size()) {
    refuse(loaded,
           fmt::format("the data has {} classes, but had {}", data.classes.size(), saved.size()));
  }
  if (progress.data_fingerprint.value_or(fingerprint(data)) != fingerprint(data)) {
    refuse(loaded, "the training samples differ in number, order or labels");
  }
  if (data.image_shape && !progress.image_shape.empty() &&
      to_string(*data.image_shape) != progress.image_shape) {
    refuse(loaded, fmt::format("the images are {}, but were {}", to_string(*data.image_shape),
                               progress.image_shape));
  }
  data::check_input(data.train, loaded.checkpoint.preprocessing.input);
}

// The ledger counts batches, so they must stay the same samples. In synchronous training the ranks
// divide a batch, and another number of them can do so too.
void keep_batches(JobSpec& spec, const Progress& progress, const Loaded& loaded) {
  const checkpoint::Record& settings = loaded.checkpoint.settings;
  int64_t saved = progress.samples_per_step;
  if (saved == 0 && settings.has("batch-size")) saved = settings.integer("batch-size");
  const bool size_given =
      !spec.options.omitted.contains("batch-size") || spec.options.global_batch_size > 0;
  if (saved > 0 && !size_given && spec.sync()) spec.set_global_batch_size(saved);
  if (saved > 0 && !size_given && !spec.sync()) spec.options.batch_size = saved;
  if (saved == 0 || saved == spec.samples_per_step()) return;
  refuse(loaded, fmt::format("--batch-size is {}, which makes {} samples a step rather than {} "
                             "(leave it out, and it is set to fit)",
                             spec.options.batch_size, spec.samples_per_step(), saved));
}

std::string describe(const Learning& learning) {
  return fmt::format("rate {}, momentum {}, decay {}", optim::to_string(learning.rate),
                     learning.momentum, learning.decay);
}

void log_edits(const Network& now, const Network& then) {
  const auto text = [](const NetworkSource& source) {
    return source.layers.text + (source.params ? source.params->text : "");
  };
  if (text(now.source()) == text(then.source())) return;
  log::info("the network's files have been edited, and apply as they are now");
  const std::vector<ParamInfo>& old_params = then.params().params();
  for (const ParamInfo& param : now.params().params()) {
    const auto old = std::ranges::find(old_params, param.name, &ParamInfo::name);
    if (old == old_params.end() || describe(old->learning) == describe(param.learning)) continue;
    log::info("{} now has {} (was {})", param.name, describe(param.learning),
              describe(old->learning));
  }
}

// One optimizer's moments mean nothing to another.
void drop_foreign_state(const Network& now, const Network& then, checkpoint::Tensors& state) {
  const std::vector<ParamInfo>& old_params = then.params().params();
  bool dropped = false;
  for (const ParamInfo& param : now.params().params()) {
    const auto old = std::ranges::find(old_params, param.name, &ParamInfo::name);
    if (old == old_params.end() || param.frozen || old->frozen) continue;
    if (old->learning.method.kind == param.learning.method.kind) continue;
    for (checkpoint::NamedTensor& tensor : state) {
      if (tensor.name != "velocity." + param.name && tensor.name != "mean_square." + param.name)
        continue;
      std::ranges::fill(tensor.values, 0);
      dropped = true;
    }
  }
  if (dropped) log::info("where the optimizer has changed, its moments start from zero");
}

// Version 0.1 did not count updates, and its `auto` had no rounds.
bool chose_dana_automatically(const checkpoint::Checkpoint& saved) {
  const std::string rule = saved.settings.has("rule") ? saved.settings.text("rule") : "";
  return rule == optim::kAutoDana || (rule == "auto" && !saved.progress.has("merged_steps"));
}

}  // namespace

checkpoint::Record saved_settings(TrainOptions options) {
  // A run may be resumed from another working directory.
  for (std::string* path : {&options.data, &options.network.layer_params}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path);
  }
  checkpoint::Record record;
  for (const Setting& setting : settings_of(options)) {
    if (setting.on_resume != Setting::OnResume::unsaved) setting.write_to(record);
  }
  if (!options.network.plugins.empty()) record.set("plugins", options.network.plugins);
  if (!options.network.overrides.keys.empty()) record.set("set", options.network.overrides.keys);
  return record;
}

TrainOptions inherit_settings(TrainOptions options, const Loaded& loaded) {
  TrainOptions saved_options;
  const std::vector<Setting> saved = settings_of(saved_options);
  const std::vector<Setting> present = settings_of(options);
  const checkpoint::Record& record = loaded.checkpoint.settings;
  options.data_rules = saved_options.data_rules = saved_data_rules(loaded.checkpoint);
  for (size_t i = 0; i < present.size(); ++i) {
    const Setting& setting = present[i];
    if (setting.on_resume == Setting::OnResume::unsaved) continue;
    saved[i].read_from(record);
    if (!setting.text()) options.omitted.insert(setting.name);
    if (options.omitted.contains(setting.name)) setting.read_from(record);
    if (setting.name == "rule" && options.policy.rule == "auto" &&
        chose_dana_automatically(loaded.checkpoint)) {
      options.policy.rule = saved_options.policy.rule = optim::kAutoDana;
    }
    // An imported checkpoint has no settings, and leaves them all open.
    if (setting.text() == saved[i].text() || !record.has("epochs")) continue;
    const std::string change =
        fmt::format("--{} is {}, but was {}", setting.name, setting.text().value_or("unset"),
                    saved[i].text().value_or("unset"));
    if (setting.on_resume == Setting::OnResume::fixed) refuse(loaded, change);
    if (setting.name != "data" && setting.name != "layer-params") log::info("{}", change);
  }
  validate(options);
  return options;
}

Start start_afresh(const TrainOptions& options) {
  load_plugins(options.network.plugins);
  // A mistyped path is reported before the data is read, which may take a while.
  if (!options.network.path.empty()) read_network_source(options.network.path);
  Start start = new_start(options, open_required_data(options));
  identify_data(start.spec.data, start.progress);
  return start;
}

Start start_from(Loaded loaded, const TrainOptions& options) {
  checkpoint::Checkpoint& saved = loaded.checkpoint;
  load_plugins(options.network.plugins);
  const Network then = evaluation::saved_network(loaded);
  const NetworkSource source =
      present_source(options.network, loaded, !options.omitted.contains("layer-params"));
  Progress progress = Progress::from(saved.progress, saved.step, loaded.path);
  data::DataSet data = open_required_data(options);
  check_data(data, progress, loaded);
  identify_data(data, progress);

  JobSpec spec = make_job_spec(options, source, std::move(data), saved.preprocessing);
  const std::string difference = spec.network.difference_from(then);
  if (!difference.empty()) refuse(loaded, difference);
  keep_batches(spec, progress, loaded);
  if (progress.ledger.next > spec.planned_steps()) {
    refuse(loaded, fmt::format("--epochs is {}, but the run has begun epoch {}", options.epochs,
                               ceil_div(progress.ledger.next, spec.steps_per_epoch())));
  }
  log::info("resuming from {} at step {}", loaded.path, saved.step);
  log_edits(spec.network, then);
  drop_foreign_state(spec.network, then, saved.state);
  spec.resumes_round = progress.history.round.steps > 0;
  put_raw_weights_first(saved);
  std::vector<float> weights = evaluation::saved_weights(loaded, spec.network.params());
  return {std::move(spec), std::move(progress), std::move(weights), std::move(saved.state), true};
}

void restore(Parameters& parameters, const ParamLayout& layout, Start& start) {
  const std::vector<float> weights = std::exchange(start.weights, {});
  parameters.set(0, weights);
  const checkpoint::Tensors state = std::exchange(start.state, {});
  const std::vector<optim::Optimizer::Part> parts = parameters.optimizer().parts();
  std::vector<std::string> fresh;
  for (size_t part = 1; part < parts.size(); ++part) {
    // A new moving average starts as the weights, and all else as zeros.
    const bool average = parts[part].prefix == optim::kAveragePrefix;
    if (state.empty() && !average) continue;
    std::vector<float> values = average ? weights : std::vector<float>(parameters.whole_size(part));
    if (!checkpoint::restore_params(state, layout, values, parts[part].prefix).empty() &&
        !average) {
      fresh.push_back(parts[part].prefix + "*");
    }
    parameters.set(part, values);
  }
  parameters.begin(start.progress.history);

  if (fresh.empty()) return;
  log::info("the rule or the worker count has changed, so these start from zero: {}",
            fmt::join(fresh, ", "));
}

}  // namespace fastnet::training
