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
    silu
  };
  Kind kind = Kind::linear;
  float a = 1;
  float b = 0;

  template <class T>
  FASTNET_HOST_DEVICE T value(T x) const {
    switch (kind) {
      case Kind::logistic: return sigmoid(x);
      // ln(1 + e^x), arranged so that exp() cannot overflow.
      case Kind::softrelu: return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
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
    }
    return 1;
  }
};

}  // namespace fastnet
