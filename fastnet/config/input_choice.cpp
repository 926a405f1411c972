#include "fastnet/config/input_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "fastnet/core/error.h"

namespace fastnet::training {
namespace {

template <class T, class Parse>
void parse_flag(const char* flag, const std::string& text, T& value, Parse parse) {
  try {
    if (!text.empty()) value = parse(text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} {}", flag, error.what()));
  }
}

void require_same_params(const Network& network, const Network& resized) {
  const std::vector<ParamInfo>& params = network.params().params();
  const auto [one, other] = std::ranges::mismatch(params, resized.params().params(), {},
                                                  &ParamInfo::dims, &ParamInfo::dims);
  if (one == params.end()) return;
  throw InputError(fmt::format(
      "--train-size: {} is {} for an input of {}, but {} for {}; end the convolutions in global "
      "pooling, or train at one size",
      one->name, fmt::join(one->dims, "x"), to_string(network.options().input),
      fmt::join(other->dims, "x"), to_string(resized.options().input)));
}

}  // namespace

InputSettings with_flags(InputSettings settings, const TrainOptions& options) {
  if (!options.crop.empty()) settings.crop = parse_crop(options.crop);
  if (options.mirror) settings.mirror = options.mirror;

  const augment::Flags& flags = options.augmentation;
  Augmentation& a = settings.augmentation;
  parse_flag("--augment", flags.augment, a.policy, augment::parse_policy);
  a.jitter = flags.jitter.value_or(a.jitter);
  a.hue = flags.hue.value_or(a.hue);
  a.erase = flags.erase.value_or(a.erase);
  a.mixup = flags.mixup.value_or(a.mixup);
  a.cutmix = flags.cutmix.value_or(a.cutmix);
  a.vflip = flags.vflip.value_or(a.vflip);
  a.reflect = flags.reflect.value_or(a.reflect);
  parse_flag("--crop-area", flags.crop_area, a.crop_area,
             [](const std::string& text) { return augment::parse_interval(text, 1); });
  parse_flag("--train-size", flags.train_size, settings.train_sizes, augment::parse_train_sizes);
  parse_flag("--test-views", flags.test_views, settings.test_views, augment::parse_test_views);
  if (flags.resize > 0) settings.resize = static_cast<int>(flags.resize);
  return settings;
}

Preprocessing choose_preprocessing(const InputSettings& wanted, std::optional<Shape> input,
                                   const data::DataSet& data) {
  const Augmentation augmentation{wanted.crop.value_or(data.augmentation.crop),
                                  wanted.mirror.value_or(data.augmentation.mirror)};
  Preprocessing chosen = data::plan_preprocessing(
      data, input, augmentation, wanted.normalization(input.value_or(Shape{})), wanted.resize);
  if (augmentation.crop == Augmentation::Crop::random) {
    chosen.padding = wanted.border.value_or(chosen.padding);
  }
  return chosen;
}

void update_preprocessing(Preprocessing& preprocessing, const InputSettings& wanted) {
  Augmentation augmentation = wanted.augmentation;
  augmentation.crop = preprocessing.augmentation.crop;
  augmentation.mirror = preprocessing.augmentation.mirror;
  preprocessing.augmentation = augmentation;
  preprocessing.test_views = wanted.test_views;
}

std::vector<Network> networks_at(const Network& network, const std::vector<int>& sides) {
  std::vector<Network> networks;
  for (const int side : sides) {
    NetworkOptions options = network.options();
    options.input = augment::with_short_side(options.input, side);
    require_same_params(network, networks.emplace_back(network.source(), options));
  }
  return networks;
}

void require_soft_targets(const Network& network) {
  for (const Op& each : network.program(Mode::train, 2).ops) {
    const auto* label = each.as<op::Label>();
    const auto* cost = each.as<op::Cost>();
    const bool own_loss = cost != nullptr && cost->kind == op::Cost::Kind::value &&
                          each.inputs.size() > (cost->weighted ? 2U : 1U);
    if (!own_loss && (label == nullptr || label->one_hot)) continue;
    throw InputError(fmt::format(
        "{}: layer \"{}\" takes the label as one number, which MixUp and CutMix cannot mix; leave "
        "them out, or have it read the labels one-hot (dataIdx=2)",
        network.source().layers.name, each.layer));
  }
}

}  // namespace fastnet::training
