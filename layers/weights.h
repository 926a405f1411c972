#pragma once

#include <fastnet/layer.h>

namespace fastnet::layers {

// The parameters of a conv, local or fc layer: a matrix for each input, and one bias.
struct Weights {
  std::vector<Param> matrices;
  std::optional<Param> bias;

  // The sum of what the matrices gave, and the bias.
  Value total(Graph& g, const Values& terms) const;
};

struct WeightsRequest {
  enum class Kind { conv, local, fc };
  Kind kind = Kind::fc;
  std::vector<ParamInfo> matrices;  // only their dims, rows and row
  Shape bias;
};

// Reads the keys that say how they start and learn, and declares or shares them.
Weights add_weights(Options& options, Params& params, WeightsRequest request);

}  // namespace fastnet::layers
