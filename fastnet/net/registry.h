#pragma once

// The layer types that a .cfg can name. Built-in ones and plug-ins register alike.

#include <climits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/net/params.h"

namespace fastnet {

// Raise it with any change that breaks a plug-in that is already built.
inline constexpr int kLayerApiVersion = 2;
// Catches most such changes, should that be forgotten, and another standard library too.
inline constexpr uint64_t kLayerApiLayout =
    mix(mix(mix(sizeof(Graph), sizeof(Op)), mix(sizeof(ParamInfo), sizeof(LayerContext))),
        mix(mix(sizeof(KernelArgs), sizeof(Sample)), std::variant_size_v<op::Any>));

using Shapes = std::vector<Shape>;
using Values = std::vector<Value>;

// What a cost adds to the loss: the arguments of Graph::cost(). The network sets the coefficient.
struct Loss {
  op::Cost cost;
  Value x;
  Value targets;
};

// A layer as the network sees it. FASTNET_REGISTER_LAYER wraps a user's class in one.
class Layer {
 public:
  virtual ~Layer() = default;
  virtual Shape shape() const = 0;
  virtual Content content() const = 0;
  virtual bool classifies() const = 0;  // a cost whose last input holds class scores
  virtual Value output(Graph& g, const Values& xs) const = 0;
  virtual Loss loss(Graph& g, const Values& xs) const = 0;  // of a cost, in place of output()
  // Of a cost that does not classify: how its last input becomes a prediction, if it does.
  virtual std::optional<nn::Head> head() const { return {}; }
};

struct LayerType {
  const char* name = nullptr;
  int min_inputs = 1;
  int max_inputs = 1;
  bool reads_label = false;  // `inputs` may name the labels first, which the layer is not given
  std::unique_ptr<Layer> (*make)(Options&, Params&, const Shapes&) = nullptr;
};

const LayerType* find_layer_type(const std::string& name);  // null if there is none
std::vector<std::string> layer_type_names();                // sorted

}  // namespace fastnet

// The one entry point whose form never changes. `type` is a LayerType that lives for ever, and is
// read only if the version and layout are ours.
extern "C" bool fastnet_register_layer(int api_version, uint64_t api_layout,
                                       const void* type) noexcept;
