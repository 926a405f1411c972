#pragma once

#include <fastnet/layer.h>

#include <optional>

namespace fastnet::layers {

// What follows a normalisation: a weight and a bias for each channel, unless affine=false.
struct Affine {
  Affine(Options& options, Params& params, Shape in) {
    const float scale = options.get("initScale", 1.0F);
    if (!options.get("affine", true)) return;
    weight = params.add_bias("weight", {in.channels}, constant(scale));
    bias = params.add_bias("bias", {in.channels}, constant(0));
  }

  nn::Array operator()(const nn::Array& x) const {
    return weight && bias ? x * *weight + *bias : x;
  }

  std::optional<Param> weight;
  std::optional<Param> bias;
};

}  // namespace fastnet::layers
