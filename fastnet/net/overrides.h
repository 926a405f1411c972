#pragma once

// --set, --optimizer and --lr, which change a network without touching its files.

#include "fastnet/net/layer_builder.h"

namespace fastnet::nn {

class Overrider {
 public:
  // Writes the keys into the sections of a draft that is parsed, and has no layers yet.
  explicit Overrider(Draft& draft);

  // After the layers are added: reports each override that no layer has taken.
  void check() const;
  // `owners` has the layer of each of the draft's parameters.
  void choose_optimizers(const std::vector<int>& owners) const;

 private:
  struct Assignment {
    std::string flag;    // as the user typed it
    std::string layers;  // a glob; empty means all
    std::string key;
    std::string value;
  };

  // A tensor that was asked to take Muon and does not suit it.
  struct Unsuited {
    size_t param;
    Method adamw;  // with its layer's keys
  };

  void write(const Assignment& assignment);
  bool assigns(const std::string& key, int layer) const;
  bool converts(int layer) const;  // whether --optimizer names another kind than its files do
  std::vector<Unsuited> choose_methods(const std::vector<int>& owners) const;
  void scale_rates(const std::vector<int>& owners) const;
  void give_adamw(const std::vector<Unsuited>& unsuited, const std::vector<int>& owners) const;

  Draft& draft_;
  std::vector<Assignment> assignments_;
  std::vector<std::string> variables_;  // overridden keys of [DEFAULT], which %(key)s may read
  std::vector<std::string> written_optimizers_;  // by layer: what it had before --optimizer
  std::vector<bool> asks_for_muon_;              // by layer: in its own section
};

// The tensor whose learning rate --lr sets and metrics.jsonl reports: of Muon's matrices if there
// are any, and otherwise of the weights, the one with the largest. Null if nothing is trained.
const ParamInfo* leading_param(const std::vector<ParamInfo>& params);

}  // namespace fastnet::nn
