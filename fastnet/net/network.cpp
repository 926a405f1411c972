#include "fastnet/net/network.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "fastnet/net/built_network.h"
#include "parser/limits.h"
#include "parser/text.h"

namespace fastnet {
namespace {

using parser::quote;

SourceFile read_source_file(const std::string& path) {
  return {path, read_file(path, parser::kMaxFileBytes)};
}

std::string layer_difference(const BuiltNetwork& now, const BuiltNetwork& saved, size_t i) {
  const LayerFacts& a = now.facts[i];
  const LayerFacts& b = saved.facts[i];
  if (a.name != b.name) {
    return fmt::format("layer {} stands where {} was", quote(a.name), quote(b.name));
  }
  const auto differs = [&](std::string_view key, std::string_view is, std::string_view was) {
    return fmt::format("layer {} has {}={}, but had {}={}", quote(a.name), key, is, key, was);
  };
  if (a.type != b.type) return differs("type", a.type, b.type);
  if (a.inputs != b.inputs)
    return differs("inputs", parser::join(a.inputs), parser::join(b.inputs));
  const auto& old_settings = saved.nodes[i].settings;
  for (const auto& [key, value] : now.nodes[i].settings) {
    const auto old = old_settings.find(key);
    if (old == old_settings.end()) {
      return fmt::format("layer {} has {}={}, but had no such key", quote(a.name), key, value);
    }
    if (old->second != value) return differs(key, value, old->second);
  }
  return "";
}

}  // namespace

NetworkSource read_network_source(const std::string& path, const std::string& params_path) {
  NetworkSource source{read_source_file(path)};
  if (!params_path.empty()) source.params = read_source_file(params_path);
  return source;
}

Network::Network(const NetworkSource& source, const NetworkOptions& options)
    : built_(std::make_shared<const BuiltNetwork>(build_network(source, options))) {}

const NetworkSource& Network::source() const { return built_->source; }
const NetworkOptions& Network::options() const { return built_->options; }
const std::vector<std::string>& Network::warnings() const { return built_->warnings; }
const std::vector<std::string>& Network::notes() const { return built_->notes; }
const std::vector<LayerFacts>& Network::layers() const { return built_->facts; }
const ParamLayout& Network::params() const { return built_->params; }
const std::string& Network::probabilities_layer() const { return built_->probabilities_layer; }
const InputSettings& Network::input_settings() const { return built_->input_settings; }
int Network::accuracy_cost() const { return built_->accuracy_cost; }
const nn::Head& Network::head() const { return built_->head; }

nn::Task Network::task() const {
  if (options().task) return *options().task;
  if (head().kind == nn::Head::Kind::values) return nn::Task::regression;
  return head().kind == nn::Head::Kind::logits ? nn::Task::multilabel : nn::Task::multiclass;
}

std::vector<float> Network::initial_weights(uint64_t seed) const {
  std::vector<float> weights;
  try {
    weights.resize(params().size());
  } catch (const std::bad_alloc&) {
    throw Error(
        fmt::format("cannot allocate {} bytes for the weights", params().bytes(DType::f32)));
  }
  for (size_t i = 0; i < params().params().size(); ++i) {
    const ParamInfo& param = params().params()[i];
    Random random(mix(mix(0, seed), param.name));
    built_->initializers[i](random, std::span(weights).subspan(param.offset, param.size()));
  }
  return weights;
}

Program Network::program(Mode mode, int batch_size, const Passes& passes,
                         const std::vector<std::string>& keep) const {
  return build_program(*built_, mode, batch_size, passes, keep);
}

std::string Network::difference_from(const Network& saved) const {
  if (options().input != saved.options().input) {
    return fmt::format("the input is {}, but was {}", to_string(options().input),
                       to_string(saved.options().input));
  }
  if (options().classes != saved.options().classes) {
    return fmt::format("there are {} classes, but were {}", options().classes,
                       saved.options().classes);
  }
  if (input_settings() != saved.input_settings())
    return "the data layer's crop, mirror, border, mean or std has changed";
  const size_t shared = std::min(layers().size(), saved.layers().size());
  for (size_t i = 0; i < shared; ++i) {
    std::string difference = layer_difference(*built_, *saved.built_, i);
    if (!difference.empty()) return difference;
  }
  if (layers().size() > shared) return "layer " + quote(layers()[shared].name) + " is new";
  if (saved.layers().size() > shared)
    return "layer " + quote(saved.layers()[shared].name) + " is gone";
  return "";
}

}  // namespace fastnet
