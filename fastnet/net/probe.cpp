#include "fastnet/net/probe.h"

#include <algorithm>
#include <cmath>

#include "fastnet/core/error.h"
#include "fastnet/net/built_network.h"
#include "fastnet/net/section_reader.h"

namespace fastnet {
namespace {

constexpr double kCheapFlops = 2e7;
constexpr int64_t kSmallExample = 1 << 16;
constexpr int kBatchSize = 4;

// What a probe is built around.
struct Subject {
  std::string name;
  LayerContext context;
  ParamTable table{.whole_gradient = true};
  bool is_cost = false;
  std::shared_ptr<const Layer> layer;  // null for a neuron
  Neuron neuron;
  Shape out;
  bool sound = true;
};

// The layer made afresh from its section, for images of at most `side` pixels a side.
Subject remake(const BuiltNetwork& net, size_t position, int side) {
  parser::LayerSpec spec = net.spec.layers[position];
  Subject subject{
      .name = spec.name, .context = net.nodes[position].context, .is_cost = spec.is_cost()};
  Shapes in;
  for (LayerInput& input : subject.context.inputs) {
    input.shape.height = std::min(input.shape.height, side);
    input.shape.width = std::min(input.shape.width, side);
    in.push_back(input.shape);
  }
  parser::Diagnostics unreported;
  SectionReader reader(spec, subject.context, unreported);
  Options options(reader);
  Params params(subject.table, options);
  subject.layer = find_layer_type(spec.type)->make(options, params, in);
  subject.out = subject.is_cost ? Shape{} : subject.layer->shape();
  subject.sound = !reader.has_misfit();
  return subject;
}

Param add_param(ParamTable& table, ParamInfo info, Initializer initializer) {
  table.params.push_back(std::move(info));
  table.initializers.push_back(std::move(initializer));
  return {static_cast<int>(table.params.size()) - 1};
}

// A network's own first values, such as all zeros, could hide a wrong term.
void randomise_trained(ParamTable& table) {
  for (size_t i = 0; i < table.params.size(); ++i) {
    const ParamInfo& param = table.params[i];
    if (param.is_state) continue;
    if (param.rows > 1) {
      table.initializers[i] = normal(1 / std::sqrt(static_cast<float>(param.row.size())));
      continue;
    }
    table.initializers[i] = [own = table.initializers[i]](Random& random, std::span<float> out) {
      own(random, out);
      for (float& value : out) value += static_cast<float>(random.uniform() / 4);
    };
  }
}

std::span<float> slice(Probe& probe, int index) {
  const ParamInfo& param = probe.program.params.params()[index];
  return std::span(probe.weights).subspan(param.offset, param.size());
}

Values feed(Graph& g, const Subject& subject, const std::vector<int>& inputs) {
  Values xs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const LayerInput& input = subject.context.inputs[i];
    // Copied, since a back end may lay out activations otherwise than parameters.
    Value x = g.emit(op::Sum{{1}}, {g.param({inputs[i]})}, {g.per_example(input.shape)})[0];
    if (input.content == Content::label_number) x = g.label_number();
    if (input.type == "softmax" && subject.is_cost) x = g.softmax(x);
    xs.push_back(x);
  }
  return xs;
}

// All of the probe but its weights, whose initializers go into `table`.
Probe lower(const Subject& subject, ParamTable& table, int batch_size, bool frozen_inputs) {
  table = subject.table;
  randomise_trained(table);
  Probe probe{.subject = subject.name};
  for (const LayerInput& input : subject.context.inputs) {
    const ParamInfo info{.name = "input " + input.name,
                         .rows = batch_size,
                         .row = input.shape,
                         .frozen = frozen_inputs};
    probe.inputs.push_back(add_param(table, info, normal(1)).index);
  }
  const Param weighting =
      add_param(table, {.name = "weighting", .row = subject.out, .frozen = true}, normal(1));

  Graph g(Mode::train, batch_size, ParamLayout(table.params));
  g.begin_layer(subject.name);
  const Values xs = feed(g, subject, probe.inputs);
  if (subject.is_cost) {
    const Loss loss = subject.layer->loss(g, xs);
    g.cost(loss.cost, loss.x, loss.targets);
  } else {
    const Value y = subject.layer ? subject.layer->output(g, xs) : subject.neuron(g, xs[0]);
    g.keep(y);
    g.cost({.kind = op::Cost::Kind::value}, g.dense(y, weighting));
  }
  probe.program = std::move(g).finish();
  return probe;
}

// A layer that comes before all weights may have no backward pass.
Probe lower(const Subject& subject, ParamTable& table, int batch_size) {
  try {
    return lower(subject, table, batch_size, false);
  } catch (const Error&) {
    return lower(subject, table, batch_size, true);
  }
}

double flops_of(const Subject& subject) {
  ParamTable table;
  const Program program = lower(subject, table, 1).program;
  double flops = 0;
  for (const Op& op : program.ops) {
    const bool is_weighting = op.is<op::Dense>() && program[op.outputs[0]].size() == 1;
    if (!is_weighting && (op.is<op::Conv>() || op.is<op::Dense>())) flops += program.flops(op);
  }
  return flops;
}

Subject affordable(const BuiltNetwork& net, size_t position) {
  Subject whole = remake(net, position, INT_MAX);
  if (flops_of(whole) <= kCheapFlops) return whole;
  for (const int side : {3, 6, 12, 24}) {
    Subject smaller = remake(net, position, side);
    if (smaller.sound) return smaller;
  }
  return whole;
}

Probe make_probe(const Subject& subject, uint64_t seed) {
  int64_t largest = subject.out.size();
  for (const LayerInput& input : subject.context.inputs)
    largest = std::max(largest, input.shape.size());
  const bool cheap = largest <= kSmallExample && flops_of(subject) <= kCheapFlops;

  ParamTable table;
  Probe probe = lower(subject, table, cheap ? kBatchSize : 1);
  probe.weights.resize(probe.program.params.size());
  for (int i = 0; i < std::ssize(table.params); ++i) {
    Random random(mix(mix(seed, subject.name), uint64_t{1} * i));
    table.initializers[i](random, slice(probe, i));
  }
  if (subject.is_cost) use_fractions(probe, seed);
  return probe;
}

}  // namespace

std::vector<Probe> make_probes(const Network& network, size_t layer, uint64_t seed) {
  const BuiltNetwork& net = network.built();
  const LayerFacts& facts = net.facts[layer];
  std::vector<Probe> probes;
  if (facts.role == LayerFacts::Role::data) return probes;
  probes.push_back(make_probe(affordable(net, layer), seed));
  if (const Neuron& neuron = net.nodes[layer].neuron; !neuron.name.empty()) {
    const LayerContext context{.inputs = {{facts.name, facts.type, facts.shape}}};
    probes.push_back(make_probe(
        {.name = facts.name + " neuron", .context = context, .neuron = neuron, .out = facts.shape},
        seed));
  }
  return probes;
}

void use_fractions(Probe& probe, uint64_t seed) {
  Random random(mix(seed, probe.subject));
  for (const int input : probe.inputs) uniform(0.05F, 0.95F)(random, slice(probe, input));
}

}  // namespace fastnet
