#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/graph/graph.h"
#include "fastnet/net/initializer.h"
#include "fastnet/net/options.h"

namespace fastnet {

// Names values that are saved with the model but not trained, such as a running mean.
struct State {
  Param param;
};

// The parameters of all the layers so far.
struct ParamTable {
  struct Use {
    int index = 0;
    std::string layer_type;
  };

  std::vector<ParamInfo> params;
  std::vector<Initializer> initializers;
  std::map<std::string, Use> uses;  // by "layer.name"; layers that share have the same index
  bool whole_gradient = false;      // in a gradient check, all who share count alike
};

// How a layer declares its parameters. A checkpoint calls each `<layer>.<name>`.
//
// `dims` are in PyTorch's order, and are one of {C}, {rows, C}, {C, H, W} and {rows, C, H, W}.
// A kernel sees `rows` blocks of shape C x H x W.
class Params {
 public:
  using Dims = std::vector<int64_t>;

  Params(ParamTable& table, Options& options) : table_(table), options_(options) {}

  // Learns by the section's epsW, momW and wc.
  Param add(const std::string& name, const Dims& dims, Initializer initializer);
  // Learns by epsB, momB and wcB. One named "weight" is a scale, which trainScale=false freezes.
  Param add_bias(const std::string& name, const Dims& dims, Initializer initializer);
  // Each update moves it `merge_rate` of the way to what the layer passed to Graph::observe().
  State add_state(const std::string& name, const Dims& dims, Initializer initializer,
                  float merge_rate);
  // The general form, where `info.name` is the part after the dot.
  Param declare(ParamInfo info, Initializer initializer);

  // Makes `wanted` another name for the parameter `source` of this or an earlier layer of the same
  // type. If it cannot be, this is reported at `key` and nothing is returned.
  std::optional<Param> share(const ParamInfo& wanted, const std::string& layer,
                             const std::string& source, std::string_view key);

 private:
  ParamInfo describe(const std::string& name, const Dims& dims);
  void name_use(const std::string& name, int index);
  float gradient_scale(const ParamInfo& user, const ParamInfo& owner);

  ParamTable& table_;
  Options& options_;
};

}  // namespace fastnet
