#include "fastnet/net/layer_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "fastnet/net/section_reader.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet {
namespace {

using parser::LayerSpec;
using parser::quote;

// cuda-convnet's types that we know of and leave out.
constexpr std::array<std::string_view, 10> kRareTypes{
    "nailbed", "blur", "resize", "rscale", "rgb2yuv", "rgb2lab", "crop", "href", "cmpool", "sfc"};

std::string unknown_type_problem(const std::string& type) {
  if (std::ranges::count(kRareTypes, type) > 0) {
    return "type " + quote(type) +
           " is one of cuda-convnet's rare layers, which are not supported; remove it, or write it "
           "as a plug-in";
  }
  const std::string start = "there is no layer type " + quote(type);
  if (type.find('\n') != std::string::npos) {
    return start + " (an indented line continues the one above)";
  }
  const std::vector<std::string> names = layer_type_names();
  const std::string hint = parser::suggestion(type, names);
  if (!hint.empty()) return start + hint;
  return start + "; name its library with --plugin, or use one of " + parser::join(names);
}

std::string describe_count(const LayerType& type) {
  if (type.reads_label) return "the labels and one layer of class scores";
  if (type.min_inputs == type.max_inputs) return std::to_string(type.min_inputs);
  if (type.max_inputs == INT_MAX) return fmt::format("{} or more", type.min_inputs);
  return fmt::format("from {} to {}", type.min_inputs, type.max_inputs);
}

LayerInput describe_input(const BuiltNetwork& net, int position) {
  if (position == LayerSpec::kUnknown) return {};
  const LayerFacts& source = net.facts[position];
  const Layer* const layer = net.nodes[position].layer.get();
  return {source.name, source.type, source.shape,
          layer != nullptr ? layer->content() : Content::features};
}

// The inputs that the layer is given: as many as its type takes, whatever the file says.
std::vector<int> given_inputs(const LayerSpec& spec, const LayerType* type) {
  std::vector<int> inputs = spec.inputs;
  if (type == nullptr) return inputs;
  if (type->reads_label && inputs.size() > 1) inputs.erase(inputs.begin());
  inputs.resize(std::clamp<size_t>(inputs.size(), type->min_inputs, type->max_inputs),
                LayerSpec::kUnknown);
  return inputs;
}

class LayerBuilder {
 public:
  explicit LayerBuilder(Draft& draft)
      : draft_(draft),
        spec_(draft.spec.layers[draft.net.nodes.size()]),
        type_(find_layer_type(spec_.type)),
        node_{.place = to_string(spec_.definition.place), .inputs = given_inputs(spec_, type_)},
        facts_{.name = spec_.name, .type = spec_.type, .implied = spec_.implied},
        reader_(spec_, make_context(), draft.diagnostics),
        options_(reader_) {}

  void build() && {
    const size_t first_param = draft_.table.params.size();
    check_inputs();
    construct();
    if (spec_.is_cost()) {
      read_cost_keys();
    } else {
      read_output_keys();
    }
    read_placement();
    if (options_.tunable().get("disable_bprop", false)) {
      draft_.frozen_params = draft_.table.params.size();
    }
    for (const ParamInfo& param : std::span(draft_.table.params).subspan(first_param)) {
      if (!param.is_state) facts_.parameters += param.size();
    }
    finish();
  }

 private:
  LayerContext make_context() const {
    const BuiltNetwork& net = draft_.net;
    LayerContext context{spec_.name, spec_.type, draft_.spec.dialect, net.options.input,
                         net.options.classes};
    context.task = net.options.task.value_or(nn::Task::multiclass);
    for (const int input : node_.inputs) context.inputs.push_back(describe_input(net, input));
    return context;
  }

  void check_inputs() {
    for (const int position : spec_.inputs) {
      if (position == LayerSpec::kUnknown || !draft_.sound[position]) reader_.doubt_shapes();
      const LayerInput input = describe_input(draft_.net, position);
      facts_.inputs.push_back(input.name);
      if (input.content != Content::features) require_labels();
    }
    if (type_ == nullptr) return;
    const bool names_label = type_->reads_label && spec_.inputs.size() > 1;
    if (spec_.inputs.size() != node_.inputs.size() + (names_label ? 1 : 0)) {
      options_.reject("inputs",
                      fmt::format("the inputs of type {} are {}, but it has {}", spec_.type,
                                  describe_count(*type_), spec_.inputs.size()));
    } else if (names_label &&
               describe_input(draft_.net, spec_.inputs[0]).content != Content::label_number) {
      options_.misfit("inputs", "its first input must be the labels: a data layer with dataIdx=1");
    }
    if (type_->reads_label) require_labels();
  }

  void require_labels() {
    if (options_.context().classes > 0) return;
    options_.reject("inputs", "it needs labels, but the number of classes is 0");
  }

  void construct() {
    if (type_ == nullptr) {
      reader_.doubt_shapes();
      if (!spec_.type.empty()) options_.reject("type", unknown_type_problem(spec_.type));
      return;
    }
    Shapes in;
    for (const LayerInput& input : options_.context().inputs) in.push_back(input.shape);
    Params params(draft_.table, options_);
    try {
      node_.layer = type_->make(options_, params, in);
      const Shape out = spec_.is_cost() ? Shape{} : node_.layer->shape();
      facts_.shape = options_.checked_shape(out.channels, out.height, out.width);
    } catch (const std::exception& error) {
      options_.misfit("", error.what());
    }
  }

  void read_data_keys() {
    facts_.role = LayerFacts::Role::data;
    if (!node_.layer || node_.layer->content() != Content::features) return;
    const InputSettings settings = read_input_settings(options_);
    InputSettings& shared = draft_.net.input_settings;
    if (shared == InputSettings{}) shared = settings;
    if (settings == InputSettings{} || settings == shared) return;
    options_.reject(
        "",
        "all data layers see one image, so set crop, mirror, border, mean and std in one of them");
  }

  void read_output_keys() {
    if (spec_.is_data()) read_data_keys();
    if (reader_.was_asked("neuron")) {
      facts_.neuron = options_.get<std::string>("neuron", "");
    } else if (!spec_.is_data() && !options_.is(Dialect::fastnet)) {
      node_.neuron = read_neuron(options_, false);
      facts_.neuron = node_.neuron.name;
    }
    if (!options_.is(Dialect::fastnet) && !reader_.was_asked("dropout")) {
      node_.dropout = nn::read_dropout(options_, "dropout");
    }
  }

  void read_cost_keys() {
    facts_.role = LayerFacts::Role::cost;
    facts_.score = static_cast<int>(
        std::ranges::count(draft_.net.facts, LayerFacts::Role::cost, &LayerFacts::role));
    if (facts_.score == kMaxCosts) {
      options_.reject("", fmt::format("there are more costs than the limit of {}", kMaxCosts));
    }
    const bool optional = options_.is(Dialect::fastnet) || spec_.type == "cost" || !node_.layer;
    node_.coefficient = optional ? options_.tunable().get("coeff", 1.0F)
                                 : options_.tunable().require<float>("coeff");
    read_children();
    if (node_.layer && node_.layer->classifies()) check_class_scores();
  }

  void read_children() {
    facts_.children = options_.tunable().list<std::string>("children");
    const std::vector<LayerFacts>& earlier = draft_.net.facts;
    for (const std::string& child : facts_.children) {
      const auto found = std::ranges::find(earlier, child, &LayerFacts::name);
      if (found != earlier.end() && found->type == spec_.type) continue;
      options_.reject("children", fmt::format("the child {} must be an earlier layer of type {}",
                                              quote(child), spec_.type));
    }
  }

  void check_class_scores() {
    const LayerInput& scores = options_.context().inputs.back();
    const int classes = options_.context().classes;
    if (scores.shape.size() == classes) return;
    options_.misfit("inputs", fmt::format("{} has {} outputs, but there are {} classes; give the "
                                          "last weighted layer one output for each class",
                                          quote(scores.name), scores.shape.size(), classes));
  }

  void read_placement() {
    Options keys = options_.tunable();
    std::vector<int> gpus = keys.list<int>("gpu");
    std::ranges::sort(gpus);
    const bool repeats = std::ranges::adjacent_find(gpus) != gpus.end();
    if (keys.has("gpu") && (gpus.empty() || gpus[0] < 0 || repeats)) {
      keys.reject("gpu", "gpu must list distinct GPU numbers, such as 0,1");
    }
    const auto para = parser::parse_call(keys.get<std::string>("para", "I[1]"), ',');
    if (!para || para->name.size() != 1 || para->arguments.empty() ||
        !std::ranges::all_of(para->arguments, [](const std::string& count) {
          return parser::parse_integer(count).value_or(0) > 0;
        })) {
      keys.reject("para", "para must be a letter and a count, such as B[4]");
    }
    for (const std::string key : {"gpu", "para"}) {
      if (!keys.has(key) || !draft_.net.notes.empty()) continue;
      draft_.net.notes.push_back(to_string(reader_.place_of(key)) + ": " + key +
                                 " is unused: every worker runs the whole network");
    }
  }

  void finish() {
    const bool asked_all = node_.layer != nullptr;
    draft_.sound.push_back(reader_.finish(asked_all, draft_.spec.has_params_file));
    draft_.knows_all_keys = draft_.knows_all_keys && asked_all;
    facts_.keys = reader_.keys();
    node_.context = reader_.context();
    node_.settings = reader_.settings();
    draft_.net.facts.push_back(std::move(facts_));
    draft_.net.nodes.push_back(std::move(node_));
  }

  Draft& draft_;
  LayerSpec& spec_;
  const LayerType* type_;  // null if it is unknown
  Node node_;
  LayerFacts facts_;
  SectionReader reader_;
  Options options_;
};

}  // namespace

void add_layer(Draft& draft) { LayerBuilder(draft).build(); }

}  // namespace fastnet
