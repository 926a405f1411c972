#include "fastnet/eval/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "fastnet/core/log.h"
#include "fastnet/core/upload.h"
#include "fastnet/data/decode/conversion.h"
#include "fastnet/net/plugin.h"
#include "fastnet/net/registrations.h"

namespace fastnet::evaluation {
namespace {

Network load_network(const checkpoint::Loaded& loaded, const std::vector<std::string>& plugins) {
  for (const std::string& warning : loaded.warnings) log::warn("{}", warning);
  load_plugins(plugins);
  return saved_network(loaded);
}

}  // namespace

NetworkSource saved_source(const checkpoint::Loaded& loaded) {
  const checkpoint::Checkpoint& saved = loaded.checkpoint;
  NetworkSource source{.layers = {loaded.path + "/" + checkpoint::kNetFile, saved.net}};
  if (saved.layer_params) {
    source.params = {loaded.path + "/" + checkpoint::kLayerParamsFile, *saved.layer_params};
  }
  const checkpoint::Record& settings = saved.settings;
  if (settings.has("set")) source.overrides.keys = settings.texts("set");
  if (settings.has("optimizer")) source.overrides.optimizer = settings.text("optimizer");
  if (settings.has("lr")) source.overrides.learning_rate = settings.real("lr");
  return source;
}

Network saved_network(const checkpoint::Loaded& loaded) {
  const checkpoint::Checkpoint& saved = loaded.checkpoint;
  NetworkOptions options{.input = saved.preprocessing.input,
                         .classes = static_cast<int>(saved.classes.size())};
  if (saved.settings.has("task")) options.task = nn::parse_task(saved.settings.text("task"));
  options.squared_loss = saved.settings.has("loss") && saved.settings.text("loss") == "mse";
  try {
    Network network(saved_source(loaded), options);
    // A built-in type may have taken the place of the plug-in's.
    const auto own = [](const LayerRegistration& each) { return !each.built_in; };
    if (saved.settings.has("plugins") && std::ranges::none_of(layer_registrations(), own)) {
      log::warn("{} was trained with --plugin {}, which is not given", loaded.path,
                fmt::join(saved.settings.texts("plugins"), " --plugin "));
    }
    return network;
  } catch (const InputError& error) {
    if (!saved.settings.has("plugins")) throw;
    throw InputError(fmt::format(
        "{}\nA checkpoint never loads code by itself. This run was trained with --plugin {}",
        error.what(), fmt::join(saved.settings.texts("plugins"), " --plugin ")));
  }
}

data::PixelRules saved_pixel_rules(const checkpoint::Checkpoint& saved) {
  const auto text = [&](const char* key) {
    return saved.settings.has(key) ? saved.settings.text(key) : "";
  };
  return data::parse_pixel_rules(text("pixel-range"), text("background"));
}

std::vector<float> saved_weights(const checkpoint::Loaded& loaded, const ParamLayout& params) {
  std::vector<float> weights(params.size());
  const auto missing = checkpoint::restore_params(loaded.checkpoint.weights, params, weights);
  if (!missing.empty()) {
    throw InputError(fmt::format("{}: its weights do not fit the network: {}", loaded.path,
                                 fmt::join(missing, "; ")));
  }
  return weights;
}

std::vector<std::string> inputs_of_last_fc(const Network& network) {
  const std::vector<LayerFacts>& layers = network.layers();
  const auto last = std::ranges::find(layers.rbegin(), layers.rend(), "fc", &LayerFacts::type);
  if (last != layers.rend()) return last->inputs;
  throw InputError("features are the input of the last fc layer, and the network has none");
}

LoadedModel::LoadedModel(const checkpoint::Loaded& loaded, const ComputeOptions& compute,
                         const std::vector<std::string>& plugins)
    : network_(load_network(loaded, plugins)),
      preprocessing_(loaded.checkpoint.preprocessing),
      opened_(open_backend(compute)),
      compile_(compile_options(compute, *opened_.backend)) {
  const ParamLayout& params = network_.params();
  Device& device = opened_.backend->device();
  const Buffer weights = device.allocate(params.bytes(DType::f32));
  upload(device, weights.as<float>(), saved_weights(loaded, params));
  working_ = device.allocate(params.bytes(storage_type(compile_.precision)));
  const auto updater = opened_.backend->make_updater(params, compile_.precision);
  updater->publish(weights.as<float>(), working_.data(), device.main_queue());
  device.main_queue().synchronize();
  compile_.weights = working_.data();
}

Evaluator LoadedModel::evaluator(const data::Split& split, int batch_size, bool multiview,
                                 const std::vector<std::string>& keep) const {
  // A short split needs only a short batch.
  const auto rows = static_cast<int>(std::min<int64_t>(std::bit_ceil(split.size), batch_size));
  return {network_, *opened_.backend, compile_,
          split,    preprocessing_,   {.batch_size = rows, .multiview = multiview},
          keep};
}

}  // namespace fastnet::evaluation
