// Lowers a network's layers to ops.

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/net/built_network.h"
#include "fastnet/net/limits.h"
#include "parser/text.h"

namespace fastnet {
namespace {

using parser::quote;

void check_batch(const BuiltNetwork& net, int batch_size) {
  if (batch_size < 1) throw InputError("the batch size must be at least 1");
  for (size_t i = 0; i < net.facts.size(); ++i) {
    const LayerFacts& layer = net.facts[i];
    const int64_t elements = layer.shape.size() * batch_size;
    if (elements <= kMaxTensorElements) continue;
    throw InputError(fmt::format(
        "{}: layer {}: a batch of {} has {} elements ({:.1f} GiB in fp32), past the limit of {}; "
        "lower --batch-size",
        net.nodes[i].place, quote(layer.name), batch_size, elements,
        static_cast<double>(elements) * sizeof(float) / (1 << 30), kMaxTensorElements));
  }
}

Value lower(Graph& g, const Node& node, const LayerFacts& facts, const Values& outputs,
            bool weighted) {
  Values xs;
  for (const int input : node.inputs) xs.push_back(outputs[input]);
  if (facts.role == LayerFacts::Role::cost) {
    Loss loss = node.layer->loss(g, xs);
    loss.cost.coefficient = node.coefficient;
    loss.cost.weighted = weighted && g.training();
    g.cost(loss.cost, loss.x, loss.targets);
    return {};
  }
  const Value y = node.layer->output(g, xs);
  if (!y) throw Error("its forward() returned an empty Value");
  if (g.shape(y) != facts.shape) {
    throw Error(fmt::format("its forward() gives {}, but its shape() says {}",
                            to_string(g.shape(y)), to_string(facts.shape)));
  }
  return node.neuron(g, node.dropout(g, y));
}

Values lower_all(Graph& g, const BuiltNetwork& net) {
  Values outputs;
  for (size_t i = 0; i < net.nodes.size(); ++i) {
    const LayerFacts& facts = net.facts[i];
    g.begin_layer(facts.name);
    try {
      outputs.push_back(lower(g, net.nodes[i], facts, outputs, net.options.sample_weights));
    } catch (const Error& error) {
      const std::string subject = "layer " + quote(facts.name) + ": ";
      const bool named = std::string_view(error.what()).starts_with(subject);
      throw InputError(net.nodes[i].place + ": " + (named ? "" : subject) + error.what());
    }
  }
  return outputs;
}

Value output_of(const BuiltNetwork& net, const Values& outputs, const std::string& name) {
  const auto found = std::ranges::find(net.facts, name, &LayerFacts::name);
  if (found == net.facts.end() || found->role == LayerFacts::Role::cost) {
    throw InputError(net.source.layers.name + ": no layer with an output is named " + quote(name));
  }
  return outputs[found - net.facts.begin()];
}

}  // namespace

Program build_program(const BuiltNetwork& net, Mode mode, int batch_size, const Passes& passes,
                      const std::vector<std::string>& keep) {
  const std::string& file = net.source.layers.name;
  check_batch(net, batch_size);
  if (mode == Mode::train &&
      std::ranges::count(net.facts, LayerFacts::Role::cost, &LayerFacts::role) == 0) {
    throw InputError(file +
                     ": there is no cost to train; add a cost layer, or end in a softmax and use "
                     "data with labels");
  }
  Graph g(mode, batch_size, net.params);
  const Values outputs = lower_all(g, net);
  if (mode == Mode::test && !net.probabilities_layer.empty()) {
    g.begin_layer(net.probabilities_layer);
    g.keep(g.reshape(output_of(net, outputs, net.probabilities_layer), {net.options.classes}));
  }
  for (const std::string& name : keep) g.keep(output_of(net, outputs, name));
  try {
    return std::move(g).finish(passes);
  } catch (const Error& error) {  // from a plug-in's backward pass, or the lack of one
    throw InputError(file + ": " + error.what());
  }
}

}  // namespace fastnet
