// Translates a test program's ops one by one. Every tensor is N x C x H x W, even a flat one.

#include "fastnet/onnx/export.h"

#include <algorithm>
#include <numbers>

#include "fastnet/checkpoint/record.h"
#include "fastnet/core/error.h"
#include "fastnet/onnx/windows.h"

namespace fastnet::onnx {
namespace {

Name activate(Net& net, const Name& x, const Activation& f) {
  using Kind = Activation::Kind;
  const auto with = [&](const char* type, const Name& y, float number) {
    return net.add(type, {y, net.number(number)});
  };
  switch (f.kind) {
    case Kind::logistic: return net.add("Sigmoid", {x});
    case Kind::softrelu: return net.add("Softplus", {x});
    case Kind::abs: return net.add("Abs", {x});
    case Kind::square: return net.add("Mul", {x, x});
    case Kind::sqrt: return net.add("Sqrt", {x});
    case Kind::tanh: return with("Mul", net.add("Tanh", {with("Mul", x, f.b)}), f.a);
    case Kind::brelu: return net.add("Clip", {x, net.number(0), net.number(f.a)});
    case Kind::linear: return with("Add", with("Mul", x, f.a), f.b);
    case Kind::log: return net.add("Log", {with("Add", x, f.a)});
    case Kind::drelu:
      return net.add("Sub", {x, with("Mul", net.add("Tanh", {with("Div", x, f.a)}), f.a)});
    case Kind::silu: return net.add("Mul", {x, net.add("Sigmoid", {x})});
    case Kind::leaky_relu: return net.add("LeakyRelu", {x}, {{"alpha", f.a}});
    case Kind::elu: return net.add("Elu", {x}, {{"alpha", f.a}});
    case Kind::hardtanh: return net.add("Clip", {x, net.number(f.a), net.number(f.b)});
    case Kind::hardsigmoid: return net.add("HardSigmoid", {x}, {{"alpha", 1.0F / 6}});
    case Kind::hardswish: return net.add("Mul", {x, activate(net, x, {Kind::hardsigmoid})});
    case Kind::mish: return net.add("Mul", {x, net.add("Tanh", {net.add("Softplus", {x})})});
    case Kind::gelu_tanh: {
      const Name factor = with("Add", with("Mul", net.add("Mul", {x, x}), 0.044715F), 1);
      const Name logit = with("Mul", net.add("Mul", {x, factor}), 1.5957691F);  // 2 sqrt(2 / pi)
      return net.add("Mul", {x, net.add("Sigmoid", {logit})});
    }
    case Kind::gelu: break;
  }
  const Name erf = net.add("Erf", {with("Div", x, std::numbers::sqrt2_v<float>)});
  return with("Mul", net.add("Mul", {x, with("Add", erf, 1)}), 0.5F);
}

class Translator {
 public:
  Translator(const Program& program, std::span<const float> weights,
             const Normalization& normalization, Net& net)
      : program_(program),
        weights_(weights),
        normalization_(normalization),
        net_(net),
        names_(program.tensors.size()) {}

  // Translates the ops that `result` depends on.
  Name translate(Value result) {
    std::vector<bool> needed(program_.tensors.size());
    needed[result.id] = true;
    std::vector<const Op*> ops;
    for (size_t i = program_.ops.size(); i-- > 0;) {
      const Op& op = program_.ops[i];
      if (std::ranges::none_of(op.outputs, [&](Value y) { return needed[y.id]; })) continue;
      for (const Value x : op.inputs) needed[x.id] = true;
      ops.push_back(&op);
    }
    for (; !ops.empty(); ops.pop_back()) {
      op_ = ops.back();
      net_.layer = op_->layer;
      names_[op_->outputs[0].id] =
          std::visit([this](const auto& kind) { return this->emit(kind); }, op_->kind);
    }
    return names_[result.id];
  }

 private:
  const Tensor& input(size_t i) const { return program_[op_->inputs[i]]; }
  Shape in() const { return input(0).shape; }
  Shape out() const { return program_[op_->outputs[0]].shape; }

  [[noreturn]] void refuse(const std::string& why) const {
    throw InputError("layer \"" + op_->layer + "\" cannot be exported: " + why);
  }

  const Name& x(size_t i = 0) const {
    const Name& name = names_[op_->inputs[i].id];
    if (name.empty()) refuse("it uses a parameter as an activation");
    return name;
  }

  // The values of an input that is a parameter, channel first.
  std::vector<float> values(size_t i) const {
    const ParamInfo& param = program_.params.params()[input(i).param];
    std::vector<float> tensor(param.size());
    to_channel_first(param, weights_.subspan(param.offset, param.size()), tensor);
    return tensor;
  }

  template <class Other>
  Name emit(const Other& /*other*/) {
    refuse(op_->is<op::Label>() || op_->is<op::Target>()
               ? "the output depends on the labels"
               : "ONNX has no form of its custom kernels");
  }

  Name emit(const op::Image& /*image*/) {
    const auto [channels, height, width] = out();
    const std::vector<float>& mean = normalization_.mean;
    Name y = net_.input.name;
    if (!mean.empty() && std::equal(mean.begin() + channels, mean.end(), mean.begin())) {
      y = net_.add("Sub",
                   {y, net_.floats({channels, 1, 1}, {mean.begin(), mean.begin() + channels})});
    } else if (!mean.empty()) {
      std::vector<float> image(mean.size());
      to_channel_first({.row = out()}, mean, image);
      y = net_.add("Sub", {y, net_.floats({channels, height, width}, image)});
    }
    if (normalization_.scale.empty()) return y;
    return net_.add("Mul", {y, net_.floats({channels, 1, 1}, normalization_.scale)});
  }

  Name emit(const op::Conv& conv) { return convolve(net_, x(), in(), conv, values(1), out()); }
  Name emit(const op::Pool& kind) { return pool(net_, x(), in(), kind, out()); }
  Name emit(const op::Lrn& norm) { return normalise(net_, x(), in(), norm); }
  Name emit(const op::Gather& kind) { return gather(net_, x(), in(), *kind.table, out()); }
  Name emit(const op::Activate& kind) { return activate(net_, x(), kind.function); }
  Name emit(const op::Softmax& /*softmax*/) { return net_.add("Softmax", {x()}, {{"axis", 1}}); }
  Name emit(const op::Max& /*max*/) { return net_.add("Max", {x(0), x(1)}); }

  Name emit(const op::Dense& /*dense*/) {
    const Name w = net_.floats({out().size(), in().size()}, values(1));
    return net_.reshape(net_.add("Gemm", {net_.add("Flatten", {x()}), w}, {{"transB", 1}}), out());
  }

  Name emit(const op::Bias& /*bias*/) {
    const auto [channels, height, width] =
        input(1).size() == out().channels ? Shape{out().channels} : out();
    return net_.add("Add", {x(), net_.floats({channels, height, width}, values(1))});
  }

  Name emit(const op::Relu& relu) {
    return relu.floor == 0 ? net_.add("Relu", {x()})
                           : net_.add("Max", {x(), net_.number(relu.floor)});
  }

  Name emit(const op::BatchNorm& norm) {
    std::vector<Name> inputs{x()};
    for (size_t i = 1; i < op_->inputs.size(); ++i)
      inputs.push_back(net_.floats({in().channels}, values(i)));
    return net_.add("BatchNormalization", inputs, {{"epsilon", norm.epsilon}});
  }

  Name emit(const op::Sum& sum) {
    Name total;
    for (size_t i = 0; i < sum.coefficients.size(); ++i) {
      const float factor = sum.coefficients[i];
      const Name term = factor == 1 ? x(i) : net_.add("Mul", {x(i), net_.number(factor)});
      total = i == 0 ? term : net_.add("Add", {total, term});
    }
    return total;
  }

  const Program& program_;
  std::span<const float> weights_;
  const Normalization& normalization_;
  Net& net_;
  std::vector<Name> names_;  // of the program's tensors
  const Op* op_ = nullptr;   // the one being translated
};

// What a caller must know besides the graph: how to cut an image to size, and the classes.
std::map<std::string, std::string> metadata_of(const Preprocessing& preprocessing,
                                               const std::vector<std::string>& classes) {
  const std::string object = checkpoint::Record().set("", classes).json();
  const size_t list = object.find('[');
  return {{"classes", object.substr(list, object.rfind(']') + 1 - list)},
          {"input", to_string(preprocessing.input)},
          {"frame", to_string(preprocessing.frame)}};
}

// The input of a cost.bce goes out as it is, like that of a cost that predicts nothing.
bool has_flat_prediction(const Network& network) {
  return network.accuracy_cost() >= 0 || network.head().kind != nn::Head::Kind::probabilities;
}

Name apply_head(Net& net, const Name& x, Shape shape, const nn::Head& head) {
  if (head.kind == nn::Head::Kind::logits) return net.add("Sigmoid", {x});
  if (head.mean.empty()) return x;
  const Ints dims{shape.channels, shape.height, shape.width};
  return net.add("Add",
                 {net.add("Mul", {x, net.floats(dims, head.std)}), net.floats(dims, head.mean)});
}

std::string result_layer(const Network& network) {
  if (has_flat_prediction(network)) return network.probabilities_layer();
  const std::vector<LayerFacts>& layers = network.layers();
  const auto last = std::find_if(layers.rbegin(), layers.rend(), [](const LayerFacts& layer) {
    return layer.role == LayerFacts::Role::hidden;
  });
  if (last == layers.rend()) throw InputError("the network has no layer to export");
  return last->name;
}

}  // namespace

std::string export_network(const Network& network, std::span<const float> weights,
                           const Preprocessing& preprocessing,
                           const std::vector<std::string>& classes) {
  const auto dims = [](Shape shape) { return Ints{shape.channels, shape.height, shape.width}; };
  const Program program =
      network.program(Mode::test, 1, {.pool_first = false}, {result_layer(network)});
  const Value result = program.outputs.back();
  const bool flat = has_flat_prediction(network);
  const char* name = network.head().kind == nn::Head::Kind::values ? "values" : "probabilities";
  Net net{.input = {"image", dims(preprocessing.input)},
          .output = flat ? Net::Port{name, {program[result].size()}}
                         : Net::Port{"output", dims(program[result].shape)},
          .metadata = metadata_of(preprocessing, classes)};
  const Name y = Translator(program, weights, preprocessing.normalization, net).translate(result);
  const Name prediction = apply_head(net, y, program[result].shape, network.head());
  net.nodes.push_back({flat ? "Flatten" : "Identity", {prediction}, net.output.name});
  return serialize(net);
}

}  // namespace fastnet::onnx
