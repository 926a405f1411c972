#include "fastnet/net/neuron.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "parser/text.h"
#include "parser/values.h"

namespace fastnet {
namespace {

struct Form {
  std::string_view name;
  size_t arguments = 0;
  std::optional<Activation::Kind> kind;
  std::optional<std::array<float, 2>> usual;  // a and b, if the brackets may be left out
};

using Kind = Activation::Kind;
constexpr std::array<Form, 26> kForms{{
    {"ident"},
    {"identity"},
    {"relu"},
    {"logistic", 0, Kind::logistic},
    {"softrelu", 0, Kind::softrelu},
    {"abs", 0, Kind::abs},
    {"square", 0, Kind::square},
    {"sqrt", 0, Kind::sqrt},
    {"tanh", 2, Kind::tanh},
    {"brelu", 1, Kind::brelu},
    {"linear", 2, Kind::linear},
    {"log", 1, Kind::log},
    {"drelu", 1, Kind::drelu},
    {"gelu", 0, Kind::gelu},
    {"silu", 0, Kind::silu},
    {"sigmoid", 0, Kind::logistic},
    {"softplus", 0, Kind::softrelu},
    {"swish", 0, Kind::silu},
    {"relu6", 0, Kind::brelu, {{6, 0}}},
    {"leaky_relu", 1, Kind::leaky_relu, {{0.01F, 0}}},
    {"elu", 1, Kind::elu, {{1, 0}}},
    {"hardtanh", 2, Kind::hardtanh, {{-1, 1}}},
    {"hardsigmoid", 0, Kind::hardsigmoid},
    {"hardswish", 0, Kind::hardswish},
    {"mish", 0, Kind::mish},
    {"gelu_tanh", 0, Kind::gelu_tanh},
}};

const Form* find_form(Options& options, std::string_view key, const std::string& name) {
  const auto* const form = std::ranges::find(kForms, name, &Form::name);
  if (form != kForms.end()) return form;
  std::vector<std::string> names;
  names.reserve(kForms.size());
  for (const Form& known : kForms) names.emplace_back(known.name);
  const std::string hint = parser::suggestion(name, names);
  if (name == "prelu") {
    options.reject(key, "prelu has weights, so it is a layer of its own: type=prelu");
  }
  options.reject(key, "there is no neuron " + parser::quote(name) +
                          (hint.empty() ? "; the choices are " + parser::join(names) : hint));
  return nullptr;
}

std::optional<std::array<float, 2>> parse_arguments(const Form& form, const parser::Call& call) {
  if (call.arguments.empty() && form.usual) return form.usual;
  if (call.arguments.size() != form.arguments) return std::nullopt;
  std::array<float, 2> values{};
  for (size_t i = 0; i < form.arguments; ++i) {
    const auto value = parser::parse_number(call.arguments[i]);
    if (!value || std::abs(*value) > std::numeric_limits<float>::max()) return std::nullopt;
    values[i] = static_cast<float>(*value);
  }
  return values;
}

std::optional<Activation> read_function(Options& options, std::string_view key, const Form& form,
                                        const parser::Call& call, bool own_section) {
  if (form.kind == Kind::tanh && call.arguments.empty()) {
    if (!own_section) return Activation{Kind::tanh, 1, 1};
    return Activation{Kind::tanh, options.get("a", 1.0F), options.get("b", 1.0F)};
  }
  const auto arguments = parse_arguments(form, call);
  if (!arguments) {
    constexpr std::array kBrackets{" with no arguments", "[a] with a number",
                                   "[a,b] with two numbers"};
    options.reject(key,
                   fmt::format("write the neuron as {}{}", form.name, kBrackets[form.arguments]));
    return std::nullopt;
  }
  const auto [a, b] = *arguments;
  if ((form.kind == Kind::drelu && a == 0) || (form.kind == Kind::brelu && a < 0)) {
    options.reject(key, fmt::format("the neuron {}[a] needs a above 0", form.name));
  }
  if (form.kind == Kind::hardtanh && a > b) {
    options.reject(key, "the neuron hardtanh[a,b] needs a to be at most b");
  }
  if (!form.kind) return std::nullopt;
  return Activation{*form.kind, a, b};
}

Neuron parse_neuron(Options& options, std::string_view key, const std::string& text,
                    bool own_section) {
  const parser::Call call = parser::parse_call(text, ',').value_or(parser::Call{text});
  const Form* const form = find_form(options, key, call.name);
  if (form == nullptr) return {};
  Neuron neuron{.name = call.name.starts_with("ident") ? "" : text,
                .function = read_function(options, key, *form, call, own_section)};
  if (call.name == "relu") neuron.floor = own_section ? options.get("e", 0.0F) : 0;
  return neuron;
}

}  // namespace

Value Neuron::operator()(Graph& g, Value x) const {
  if (floor) return g.relu(x, *floor);
  return function ? g.activate(x, *function) : x;
}

Neuron read_neuron(Options& options, bool own_section) {
  const auto text = own_section ? options.require<std::string>("neuron")
                                : options.get<std::string>("neuron", "ident");
  return parse_neuron(options, "neuron", text, own_section);
}

Neuron nn::read_activation(Options& options, std::string_view key, const std::string& fallback) {
  return parse_neuron(options, key, options.get(key, fallback), false);
}

Value nn::Dropout::operator()(Graph& g, Value x) const {
  if (keep == 1) return x;
  return g.training() ? g.dropout(x, keep, 1) : g.scale(x, keep);
}

nn::Dropout nn::read_dropout(Options& options, std::string_view key) {
  return {1 - options.tunable().get(key, 0.0F, {0, 1})};
}

}  // namespace fastnet
