#include "fastnet/config/train_options.h"

#include <fmt/core.h>

#include <type_traits>

#include "fastnet/config/input_choice.h"
#include "fastnet/core/error.h"
#include "fastnet/core/format.h"
#include "fastnet/data/data_loader.h"
#include "fastnet/dist/transport.h"

namespace fastnet {
namespace {

using enum Setting::OnResume;

constexpr double kMaxSeconds = 1e8;

std::vector<Setting> data_settings(TrainOptions& o) {
  return {
      {"data", &o.data, kept, "The data set: a folder, or a CSV, .npz or packed file"},
      {"target", &o.target, fixed, "The columns of a CSV file to learn: COLUMN[,COLUMN...]"},
      {"task", &o.task, fixed,
       "multiclass, multilabel or regression; by default as the targets look"},
      {"loss", &o.loss, fixed,
       "huber or mse: what a regression puts in a softmax classifier's place"},
      {"class-weights", &o.class_weights, kept,
       "Weigh the loss: balanced, or a number for each class"},
      {"balanced-sampling", &o.balanced_sampling, kept, "Draw every class equally often"},
      {"pixel-range", &o.pixel_range, fixed,
       "LOW,HIGH: the 16-bit or float values that become 0 and 255"},
      {"background", &o.background, fixed,
       "Behind transparent pixels: black, white, or none to drop alpha"},
      {"data-rules", &o.data_rules, kept, "", 1, data::kDataRules},
      {"input", &o.input, fixed, "CxHxW: what the network sees, where the data does not fix it"},
      {"crop", &o.crop, fixed, "centre, random or resized; by default as the format suggests"},
      {"mirror", &o.mirror, fixed, "Mirror half of the training images"},
      {"holdout", &o.holdout, fixed, "The share to test on, where there is no test split", 0, 1},
      {"train-range", &o.train_range, fixed, "Batches or positions to train on, such as 1-5"},
      {"test-range", &o.test_range, fixed, "Batches or positions to test on"},
      {"max-damaged", &o.max_damaged, kept, "Damaged images to bear; by default 1%, at least 10",
       -1},
      {"data-threads", &o.data_threads, unsaved, "Decoding threads per worker", 0, 1024},
      {"gpu-loading", &o.gpu_loading, unsaved, "Use nvJPEG and cuFile: auto, on or off"},
      {"resident-mb", &o.resident_mb, unsaved, "The largest data set to keep on the device", -1,
       1e9},
  };
}

std::vector<Setting> augmentation_settings(augment::Flags& o) {
  return {
      {"augment", &o.augment, kept, "trivial (TrivialAugment), rand (RandAugment) or none"},
      {"jitter", &o.jitter, kept, "Vary brightness, contrast and saturation by this share", 0, 100},
      {"hue", &o.hue, kept, "Vary the hue by this share of a turn", 0, 0.5},
      {"erase", &o.erase, kept, "The probability of erasing a part of an image", 0, 1},
      {"mixup", &o.mixup, kept, "MixUp's alpha, such as 0.2", 0, 1000},
      {"cutmix", &o.cutmix, kept, "CutMix's alpha, such as 1", 0, 1000},
      {"vflip", &o.vflip, kept, "Turn half of the training images upside down"},
      {"reflect", &o.reflect, kept, "A random crop's border mirrors the image, and is not black"},
      {"crop-area", &o.crop_area, kept, "LOW,HIGH: a resized crop's share of the image (0.08,1)"},
      {"train-size", &o.train_size, kept,
       "Train at this side rather than --input's, or at several in turn: 128,160,176"},
      {"resize", &o.resize, fixed, "Scale images to this side before cropping --input from them", 0,
       kMaxInputSide},
      {"test-views", &o.test_views, kept, "Test on 1 view, on 2 (mirrored) or on 6 (shifted too)"},
  };
}

std::vector<Setting> learning_settings(TrainOptions& o) {
  optim::PolicyOptions& p = o.policy;
  return {
      {"epochs", &o.epochs, kept, "The planned length of the run", 1, 1e8},
      {"batch-size", &o.batch_size, kept, "Samples in each worker's batch", 1, 1 << 20},
      {"seed", &o.seed, fixed, "For initial weights, order, crops and dropout", 0, 1e19},
      {"init-from", &o.init_from, unsaved,
       "Fine-tune this run; with a NET.cfg, its layers that match"},
      {"freeze", &o.freeze, kept, "Leave these layers as they are: a glob over names, or backbone"},
      {"optimizer", &o.network.overrides.optimizer, kept,
       "sgd, nesterov, adamw, lamb or muon, for every layer, at a learning rate that suits it"},
      {"lr", &o.network.overrides.learning_rate, kept,
       "The largest epsW; the other learning rates keep their ratios", 1e-15},
      {"accumulate", &p.accumulate, kept, "Batches that a worker averages into one gradient", 1,
       1 << 20},
      {"rule", &p.rule, kept, "auto, rounds, shared, dana or dana-gap"},
      {"round-size", &p.round_size, kept,
       "rounds: the gradients in an update; 0 leaves it to the rule", 0, 1 << 20},
      {"quorum", &p.quorum, kept,
       "rounds: the share of the workers that closes a round, which they wait for; 0 for none", 0,
       1},
      {"grace", &p.grace, kept,
       "quorum: how long to wait for stragglers, over the round's time so far; 0 has no limit"},
      {"forecast", &p.forecast, kept, "rounds: workers get the weights plus this x the last update",
       0, 8},
      {"rate-scale", &p.rate_scale, kept, "Multiplies every rate of the network"},
      {"adjust-every", &p.adjust_every, kept, "The steps between two uses of --adjust-factor", 1},
      {"adjust-factor", &p.adjust_factor, kept, "Multiplies every rate, again and again"},
      {"warmup", &p.warmup, kept, "The share of the run over which rates rise from 0", 0, 1},
      {"ema", &p.ema, kept, "Test and save a moving average of the weights, of this decay", 0,
       0.9999999},
      {"clip-norm", &p.clip_norm, kept, "Shorten gradients to this norm"},
      {"clip-ratio", &p.clip_ratio, kept, "Shorten gradients to this multiple of the usual norm"},
      {"gap-unit", &p.gap_unit, kept, "dana-gap: the usual steps that halve a gradient", 1e-6},
      {"max-staleness", &o.max_staleness, kept, "Compute a staler gradient's batch again", -1},
  };
}

std::vector<Setting> saving_settings(TrainOptions& o) {
  return {
      {"save-every", &o.save_every, kept, "In steps; by default every epoch"},
      {"save-minutes", &o.save_minutes, kept,
       "Also save this long after the last save; 0 does not"},
      {"test-every", &o.test_every, kept, "In steps; by default every epoch"},
      {"report-every", &o.report_every, kept, "In steps; by default every epoch and 10 seconds"},
      {"keep", &o.keep, kept, "Checkpoints to keep besides the best; 0 keeps all", 0, 1e9},
      {"multiview", &o.multiview, kept, "Test on the centre and corner crops, each also mirrored"},
      {"autostop", &o.autostop, kept, "Stop once the mean of five test accuracies falls"},
      {"patience", &o.patience, kept, "Stop after this many tests without a better score"},
      {"test-at-stop", &o.test_at_stop, unsaved, "Test on reaching --stop-after"},
      {"stop-after", &o.stop_after, unsaved, "Save and stop once the run has this many steps", -1},
      {"max-minutes", &o.max_minutes, unsaved, "Save and stop this long after the start"},
  };
}

std::vector<Setting> job_settings(TrainOptions& o) {
  Deadlines& d = o.job.deadlines;
  return {
      {"mode", &o.mode, kept, "async, or sync: every rank computes a share of one large batch"},
      {"global-batch-size", &o.global_batch_size, unsaved,
       "sync: the samples in a step, however many ranks divide them", 0, 1 << 30},
      {"masters", &o.masters, unsaved, "How many ranks share the parameters, or per-node", 1, 1024,
       "", "per-node"},
      {"factors", &o.factors, unsaved,
       "Send fc gradients as two factors: on, off or auto (between hosts)"},
      {"transport", &o.transport, unsaved, "auto, device, ipc or host"},
      {"buckets", &o.buckets, unsaved, "Parts in which weights travel; 0 chooses", 0, 64},
      {"chunk-bytes", &o.chunk_bytes, unsaved, "The largest MPI message; 0 chooses", 0, 1 << 30},
      {"worker-timeout", &d.worker, unsaved, "Seconds that a silent worker keeps its batch", 0.01,
       kMaxSeconds},
      {"master-timeout", &d.master, unsaved, "Seconds that workers wait for a silent master", 0.01,
       kMaxSeconds},
      {"startup-timeout", &d.startup, unsaved, "Seconds allowed for each stage of start-up", 0.01,
       kMaxSeconds},
      {"precision", &o.job.compute.precision, kept},
      {"deterministic", &o.job.compute.deterministic, kept},
      {"layer-params", &o.network.layer_params, kept},
  };
}

checkpoint::Record::Value value_of(const Setting::Field& field) {
  return std::visit(
      [](const auto* value) -> checkpoint::Record::Value {
        if constexpr (requires { value->has_value(); }) {
          if (!value->has_value()) return {};
          return value->value();
        } else {
          return *value;
        }
      },
      field);
}

bool holds_word(const Setting& setting) {
  return !setting.word.empty() && *std::get<int64_t*>(setting.field) == INT64_MIN;
}

void check_range(const Setting& setting) {
  if (holds_word(setting)) return;
  const checkpoint::Record::Value value = value_of(setting.field);
  double number = setting.min;
  if (const auto* whole = std::get_if<int64_t>(&value)) number = static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&value)) number = *real;
  if (number >= setting.min && number <= setting.max) return;
  const bool low = number < setting.min;
  throw InputError(fmt::format("--{} {}: it must be at {} {}", setting.name,
                               setting.text().value_or(""), low ? "least" : "most",
                               low ? setting.min : setting.max));
}

}  // namespace

std::optional<std::string> Setting::text() const {
  if (holds_word(*this)) return word;
  const std::string result = std::visit(
      [](const auto& value) -> std::string {
        if constexpr (requires { to_text(value); }) return to_text(value);
        return "";
      },
      value_of(field));
  return result.empty() ? std::nullopt : std::optional(result);
}

void Setting::parse(const std::string& text) const {
  if (!word.empty() && text == word) {
    *std::get<int64_t*>(field) = INT64_MIN;
    return;
  }
  std::visit(
      [&](auto* value) {
        if constexpr (requires { value->emplace(); }) {
          from_text(name, text, value->emplace());
        } else {
          from_text(name, text, *value);
        }
      },
      field);
}

void Setting::write_to(checkpoint::Record& record) const {
  if (text()) record.set(name, value_of(field));
}

void Setting::read_from(const checkpoint::Record& record) const {
  if (!record.has(name)) return;
  std::visit(
      [&]<class T>(T* value) {
        if constexpr (std::is_same_v<T, std::string>) {
          *value = record.text(name);
        } else if constexpr (std::is_same_v<T, int64_t>) {
          *value = record.integer(name);
        } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::optional<bool>>) {
          *value = record.boolean(name);
        } else {
          *value = record.real(name);
        }
      },
      field);
}

std::vector<Setting> settings_of(TrainOptions& options) {
  std::vector<Setting> all;
  const auto add = [&all](const char* group, const std::vector<Setting>& settings) {
    for (const Setting& setting : settings) all.emplace_back(setting).group = group;
  };
  add("Data", data_settings(options));
  add("Augmentation", augmentation_settings(options.augmentation));
  add("Learning", learning_settings(options));
  add("Saving and stopping", saving_settings(options));
  add("Between ranks", job_settings(options));
  return all;
}

void validate(TrainOptions options) {
  for (const Setting& setting : settings_of(options)) check_range(setting);
  const double ratio = options.policy.clip_ratio.value_or(0);
  if (ratio > 0 && ratio <= 1) {
    throw InputError(fmt::format("--clip-ratio {}: it must be above 1, or 0 for none", ratio));
  }
  optim::choose_policy(options.policy, 1,
                       {.node_sums = options.masters == TrainOptions::kMasterPerNode});
  dist::parse_transport(options.transport);
  if (!options.loss.empty() && options.loss != "huber" && options.loss != "mse") {
    throw InputError(fmt::format("--loss {}: choose huber or mse", options.loss));
  }
  if (options.mode != "async" && options.mode != "sync") {
    throw InputError(fmt::format("--mode {}: choose async or sync", options.mode));
  }
  if (options.factors != "auto" && options.factors != "on" && options.factors != "off") {
    throw InputError(fmt::format("--factors {}: choose auto, on or off", options.factors));
  }
  if (options.masters != 1 && options.mode == "sync") {
    throw InputError("--masters: synchronous training has no masters; drop it, or --mode sync");
  }
  if (options.policy.quorum > 0 && options.mode == "sync") {
    throw InputError(
        "--quorum: synchronous training waits for every rank; drop it, or --mode sync");
  }
  data::parse_gpu_loading(options.gpu_loading);
  training::with_flags({}, options);
}

}  // namespace fastnet
