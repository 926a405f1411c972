#pragma once

#include <optional>
#include <vector>

#include "fastnet/cuda/kernels/batch_norm.cuh"
#include "fastnet/cuda/kernels/fused_activation.cuh"

namespace fastnet::cuda {

// A tensor as it is stored, or else the input of the norm that gives it. The kernel that reads it
// then applies that norm and its activation itself.
struct DeferredInput {
  const bf16* x;
  bool normalises;
  BatchNormChannels channels;
  FusedActivation activation;

  // Without a norm, `channels` are those of `otherwise`, which can still count the real rows.
  DeferredInput(Value input, const std::optional<NormTask>& norm, const Context& c,
                const NormTask& otherwise = {})
      : x(c.at<bf16>(norm ? norm->x : input)),
        normalises(norm.has_value()),
        channels(channels_of(norm.value_or(otherwise), c)),
        activation(norm.value_or(otherwise).activation) {}

  static std::vector<Value> reads(Value input, const std::optional<NormTask>& norm) {
    if (!norm) return {input};
    return {norm->x, norm->gamma, norm->beta, norm->mean, norm->variance};
  }

  template <int N>
  __device__ Affine<N> affine(int column) const {
    return normalises ? channels.affine<N>(column) : Affine<N>{};
  }
};

}  // namespace fastnet::cuda
