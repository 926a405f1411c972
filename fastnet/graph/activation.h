#pragma once

// The neuron functions other than ReLU, written once for every back end.

#include <cmath>

#include "fastnet/core/portable.h"

namespace fastnet {

template <class T>
FASTNET_HOST_DEVICE T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

struct Activation {
  enum class Kind {
    logistic,
    softrelu,
    abs,
    square,
    sqrt,
    tanh,
    brelu,
    linear,
    log,
    drelu,
    gelu,
    silu,
    leaky_relu,
    elu,
    hardtanh,
    hardsigmoid,
    hardswish,
    mish,
    gelu_tanh
  };
  Kind kind = Kind::linear;
  float a = 1;
  float b = 0;

  template <class T>
  FASTNET_HOST_DEVICE T value(T x) const {
    switch (kind) {
      case Kind::logistic: return sigmoid(x);
      case Kind::softrelu: return softplus(x);
      case Kind::abs: return std::abs(x);
      case Kind::square: return x * x;
      case Kind::sqrt: return std::sqrt(x);
      case Kind::tanh: return a * std::tanh(b * x);
      case Kind::brelu: return x < 0 ? 0 : (x > a ? a : x);
      case Kind::linear: return a * x + b;
      case Kind::log: return std::log(a + x);
      case Kind::drelu: return x - a * std::tanh(x / a);
      case Kind::gelu: return x * normal_cdf(x);
      case Kind::silu: return x * sigmoid(x);
      case Kind::leaky_relu: return x > 0 ? x : a * x;
      case Kind::elu: return x > 0 ? x : a * std::expm1(x);
      case Kind::hardtanh: return x < a ? a : (x > b ? b : x);
      case Kind::hardsigmoid: return hardsigmoid(x);
      case Kind::hardswish: return x * hardsigmoid(x);
      case Kind::mish: return x * std::tanh(softplus(x));
      case Kind::gelu_tanh: return x * sigmoid(gelu_logit(x));
    }
    return x;
  }

  // dy times the slope at x. A zero dy gives zero even where the slope is infinite,
  // so that a batch's padding rows stay out of the gradient.
  template <class T>
  FASTNET_HOST_DEVICE T gradient(T x, T dy) const {
    return dy == 0 ? 0 : dy * slope(x);
  }

 private:
  template <class T>
  FASTNET_HOST_DEVICE static T squared(T x) {
    return x * x;
  }

  // ln(1 + e^x), arranged so that exp() cannot overflow.
  template <class T>
  FASTNET_HOST_DEVICE static T softplus(T x) {
    return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
  }

  template <class T>
  FASTNET_HOST_DEVICE static T hardsigmoid(T x) {
    return x < -3 ? 0 : (x > 3 ? 1 : x * T(1.0 / 6) + T(0.5));
  }

  // GELU's approximation is x (1 + tanh u) / 2, which is x sigmoid(2 u). This is 2 u.
  static constexpr double kGeluScale = 1.5957691216057308;  // 2 sqrt(2 / pi)
  static constexpr double kGeluCubic = 0.044715;
  template <class T>
  FASTNET_HOST_DEVICE static T gelu_logit(T x) {
    return T(kGeluScale) * x * (1 + T(kGeluCubic) * x * x);
  }

  template <class T>
  FASTNET_HOST_DEVICE static T normal_cdf(T x) {
    return (1 + std::erf(x * T(0.7071067811865476))) / 2;  // 1 / sqrt(2)
  }

  template <class T>
  FASTNET_HOST_DEVICE static T normal_density(T x) {
    return std::exp(-x * x / 2) * T(0.3989422804014327);  // 1 / sqrt(2 pi)
  }

  template <class T>
  FASTNET_HOST_DEVICE T slope(T x) const {
    switch (kind) {
      case Kind::logistic: return sigmoid(x) * sigmoid(-x);
      case Kind::softrelu: return sigmoid(x);
      case Kind::abs: return x > 0 ? 1 : (x < 0 ? -1 : 0);
      case Kind::square: return 2 * x;
      case Kind::sqrt: return x == 0 ? 0 : 1 / (2 * std::sqrt(x));
      case Kind::tanh: return T(a) * b * (1 - squared(std::tanh(b * x)));
      case Kind::brelu: return x > 0 && x < a ? 1 : 0;
      case Kind::linear: return a;
      case Kind::log: return 1 / (a + x);
      case Kind::drelu: return squared(std::tanh(x / a));
      case Kind::gelu: return normal_cdf(x) + x * normal_density(x);
      case Kind::silu: return sigmoid(x) * (1 + x * sigmoid(-x));
      case Kind::leaky_relu: return x > 0 ? 1 : a;
      case Kind::elu: return x > 0 ? 1 : a * std::exp(x);
      case Kind::hardtanh: return x > a && x < b ? 1 : 0;
      case Kind::hardsigmoid: return x > -3 && x < 3 ? T(1.0 / 6) : 0;
      case Kind::hardswish: return x <= -3 ? 0 : (x < 3 ? x * T(1.0 / 3) + T(0.5) : 1);
      case Kind::mish: {
        const T gate = std::tanh(softplus(x));
        return gate + x * sigmoid(x) * (1 - gate * gate);
      }
      case Kind::gelu_tanh: {
        const T gate = sigmoid(gelu_logit(x));
        return gate + x * gate * (1 - gate) * T(kGeluScale) * (1 + T(3 * kGeluCubic) * x * x);
      }
    }
    return 1;
  }
};

}  // namespace fastnet
