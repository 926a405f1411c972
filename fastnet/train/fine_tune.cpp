#include "fastnet/train/fine_tune.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <set>

#include "fastnet/config/data_settings.h"
#include "fastnet/core/file.h"
#include "fastnet/data/summary.h"
#include "fastnet/data/whitening.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/eval/model.h"
#include "fastnet/net/head.h"
#include "parser/text.h"

namespace fastnet::training {
namespace {

using checkpoint::Loaded;

std::string layer_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

// `fresh` names the layers that start afresh in any case.
void take_weights(const Loaded& loaded, std::set<std::string> fresh, const ParamLayout& params,
                  std::vector<float>& weights) {
  // A layer is taken whole or not at all: a bias means nothing beside other weights.
  const bool new_head = !fresh.empty();
  checkpoint::Tensors tensors = loaded.checkpoint.weights;
  for (const ParamInfo& param : params.params()) {
    const checkpoint::NamedTensor* tensor = checkpoint::find_tensor(tensors, param.name);
    if (tensor != nullptr && tensor->dims == param.dims) continue;
    if (!fresh.insert(layer_of(param.name)).second) continue;
    log::info("layer {} starts afresh: {}", layer_of(param.name),
              tensor == nullptr
                  ? fmt::format("{} has no {}", loaded.path, param.name)
                  : fmt::format("{} is {} here but {} there", param.name,
                                fmt::join(param.dims, "x"), fmt::join(tensor->dims, "x")));
  }
  std::erase_if(tensors, [&](const auto& tensor) { return fresh.contains(layer_of(tensor.name)); });
  const size_t all = params.params().size();
  const size_t taken = all - checkpoint::restore_params(tensors, params, weights).size();
  if (taken == 0 && !new_head) {
    throw InputError(fmt::format(
        "--init-from {}: no layer matches by name and shape; compare them with `fastnet inspect`",
        loaded.path));
  }
  for (const checkpoint::NamedTensor& tensor : tensors) {
    if (std::ranges::count(params.params(), tensor.name, &ParamInfo::name) > 0) continue;
    log::info("{} of {} is not used", tensor.name, loaded.path);
  }
  log::info("fine-tuning: {} of {} tensors come from {}", taken, all, loaded.path);
}

// Gives each head one output for each class. Returns the layers that this makes new.
std::set<std::string> fit_heads(NetworkSource& source, const Network& old, size_t classes) {
  const BuiltNetwork& net = old.built();
  parser::Diagnostics unreported;  // the network has been built from this text
  const bool flat = net.spec.dialect == Dialect::fastnet;
  parser::SectionFile file = parser::read_sections(
      {source.layers.name, parser::expanded_text(source.layers, unreported, source.overrides)},
      flat ? parser::Syntax::flat : parser::Syntax::config_parser, unreported);
  std::set<std::string> layers;
  for (const std::vector<int>& head : nn::heads_of(net)) {
    const std::string key = nn::width_key(net.facts[head[0]]);
    if (key.empty()) continue;
    const auto section = std::count_if(net.facts.begin(), net.facts.begin() + head[0],
                                       [](const LayerFacts& layer) { return !layer.implied; });
    parser::Entry& entry = file.sections.at(section).entries[parser::lower(key)];
    entry.key = key;
    entry.value = std::to_string(classes);
    std::erase_if(source.overrides.keys, [&](const std::string& text) {
      return text.starts_with(net.facts[head[0]].name + "." + key + "=");
    });
    for (const int layer : head) {
      if (net.facts[layer].parameters > 0) layers.insert(net.facts[layer].name);
    }
  }
  if (layers.empty()) {
    throw InputError(source.layers.name +
                     ": has no fc or conv layer before its cost that could "
                     "become a new head; name a NET.cfg that fits the data");
  }
  source.layers.text = parser::write_sections(file);
  std::erase_if(source.overrides.keys,
                [](const std::string& text) { return text.starts_with("target"); });
  log::info("fine-tuning: the new head, {}, has {} outputs", fmt::join(layers, " and "), classes);
  return layers;
}

// AdamW moves each weight by about its learning rate, so the rate follows the weights' size. That
// differs fivefold between recipes for one network, since batch norm hides it.
double backbone_rate(const checkpoint::Tensors& tensors) {
  constexpr double kShareOfSize = 0.01;
  std::vector<double> sizes;
  for (const auto& [name, dims, values] : tensors) {
    if (dims.size() < 2 || values.empty()) continue;
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    sizes.push_back(std::sqrt(squares / static_cast<double>(values.size())));
  }
  std::ranges::sort(sizes);
  return std::clamp(sizes.empty() ? 0 : kShareOfSize * sizes[sizes.size() / 2], 1e-5, 1e-3);
}

// They are overrides, so they are saved with the run, and the user's own come after them and win.
void choose_learning(TrainOptions& options, NetworkSource& source, const Loaded& loaded,
                     const Network& old, const std::set<std::string>& new_layers) {
  constexpr double kNewHeadRate = 0.01;
  parser::Overrides& flags = options.network.overrides;
  if (!flags.optimizer.empty() && flags.optimizer != "adamw") return;
  flags.optimizer = "adamw";
  const auto set = [&](const std::string& layer, const std::string& key, const std::string& value) {
    const bool taken = std::ranges::any_of(old.layers(), [&](const LayerFacts& facts) {
      return (layer.empty() || facts.name == layer) && std::ranges::count(facts.keys, key) > 0;
    });
    if (!taken) return;
    const std::string text = fmt::format("{}{}{}={}", layer, layer.empty() ? "" : ".", key, value);
    std::erase(source.overrides.keys, text);
    source.overrides.keys.push_back(text);
  };
  const auto set_rate = [&](const std::string& layer, double rate) {
    for (const char* key : {"epsW", "epsB"})
      set(layer, key, fmt::format("cosine[base={:.2g}]", rate));
  };
  const double rate = backbone_rate(loaded.checkpoint.weights);
  set_rate("", rate);
  for (const char* key : {"momW", "momB"}) set("", key, "0.9");
  set("", "wc", "0.01");
  set("", "warmup", "0.1");
  for (const ParamInfo& param : old.params().params()) {
    if (param.frozen && !param.is_state)
      set(layer_of(param.name), param.name.ends_with(".bias") ? "epsB" : "epsW", "0");
  }
  for (const std::string& layer : new_layers) set_rate(layer, kNewHeadRate);
  if (flags.learning_rate) return;
  log::info("fine-tuning: AdamW at a learning rate of {:.2g}{}; --lr sets the largest", rate,
            new_layers.empty() ? "" : fmt::format(", and {} for the head", kNewHeadRate));
}

// A softmax classifier that has become a regression learns the targets in standard units.
bool standardise_targets(NetworkSource& source, const JobSpec& spec) {
  const Network& network = spec.network;
  if (network.task() != nn::Task::regression || network.head().kind != nn::Head::Kind::values ||
      !network.head().mean.empty()) {
    return false;
  }
  const auto cost = std::ranges::find(network.layers(), LayerFacts::Role::cost, &LayerFacts::role);
  parser::Section written = network.built().spec.layers[cost - network.layers().begin()].definition;
  if (const parser::Entry* type = written.find("type");
      type != nullptr && type->value == cost->type)
    return false;
  auto [mean, deviation] = data::target_statistics(spec.data.train.targets.at(0));
  std::ranges::replace_if(
      deviation, [](double value) { return value < 1e-20; }, 1);
  source.overrides.keys.push_back(fmt::format("targetMean={:.7g}", fmt::join(mean, ",")));
  source.overrides.keys.push_back(fmt::format("targetStd={:.7g}", fmt::join(deviation, ",")));
  return true;
}

JobSpec settle_job(const TrainOptions& options, NetworkSource source, data::DataSet data) {
  JobSpec spec = make_job_spec(options, source, std::move(data));
  if (!standardise_targets(source, spec)) return spec;
  return make_job_spec(options, source, std::move(spec.data), spec.preprocessing);
}

// The converter keeps in this file what a PyTorch model has and its network lacks, such as an
// auxiliary head. With it, the fine-tuned weights still load into that model.
void inherit_source_tensors(const Loaded& loaded, const std::filesystem::path& run) {
  constexpr const char* kName = "source-tensors.pt";
  const std::string file = std::filesystem::path(loaded.path) / ".." / kName;
  if (is_file(file)) replace_file(run / kName, MappedFile(file).bytes());
}

}  // namespace

Start new_start(TrainOptions options, data::DataSet data) {
  std::optional<Loaded> loaded;
  if (!options.init_from.empty()) {
    loaded = checkpoint::load(options.init_from);
    for (const std::string& warning : loaded->warnings) log::warn("{}", warning);
  }
  const bool inherits = options.network.path.empty();
  NetworkSource source =
      inherits ? evaluation::saved_source(loaded.value())
               : read_network_source(options.network.path, options.network.layer_params);
  std::set<std::string> new_layers;
  if (inherits) {
    const checkpoint::Checkpoint& saved = loaded->checkpoint;
    const Network old = evaluation::saved_network(*loaded);
    if (!options.network.layer_params.empty()) {
      source.params = read_network_source(source.layers.name, options.network.layer_params).params;
    }
    if (data.classes != saved.classes || data.task != old.task()) {
      new_layers = fit_heads(source, old, data.classes.size());
    }
    choose_learning(options, source, *loaded, old, new_layers);
    if (options.input.empty()) options.input = to_string(saved.preprocessing.input);
    if (options.crop.empty()) options.crop = to_string(saved.preprocessing.augmentation.crop);
    options.mirror = options.mirror.value_or(saved.preprocessing.augmentation.mirror);
  }
  Start start{.spec = settle_job(options, std::move(source), std::move(data))};
  Preprocessing& preprocessing = start.spec.preprocessing;
  if (inherits && preprocessing.input == loaded->checkpoint.preprocessing.input &&
      start.spec.network.input_settings().mean.empty()) {
    preprocessing.normalization = loaded->checkpoint.preprocessing.normalization;
  }
  start.weights = start.spec.network.initial_weights(options.seed);
  for (const ParamInfo& param : start.spec.network.whitening_params()) {
    const double began = dist::now_seconds();
    data::fill_whitening_filters(*start.spec.data.train.images, preprocessing, param.row,
                                 std::span(start.weights).subspan(param.offset, param.size()));
    const double seconds = dist::now_seconds() - began;
    log::info("found the whitening filters of {} in {:.3f} s", layer_of(param.name), seconds);
  }
  if (loaded) inherit_source_tensors(*loaded, options.checkpoint_dir);
  if (loaded) take_weights(*loaded, new_layers, start.spec.network.params(), start.weights);
  return start;
}

}  // namespace fastnet::training
