#include "fastnet/strategy/ps/gradient_sum.h"

#include <algorithm>

namespace fastnet::training {

GradientSum::GradientSum(Backend& backend, const ParamLayout& params, Precision precision)
    : queue_(backend.device().main_queue()),
      type_(storage_type(precision)),
      updater_(backend.make_updater(params, precision)),
      sum_(backend.device().allocate(params.bytes(DType::f32))),
      norm_(backend.device().allocate(sizeof(float))) {}

void GradientSum::add(const void* gradient, int64_t samples) {
  updater_->combine(sum_.data(), DType::f32, {sum_.data()},
                    {gradient, type_, static_cast<float>(samples)}, queue_);
}

void GradientSum::take(void* out, float scale) {
  updater_->combine(out, type_, {sum_.data(), DType::f32, scale}, {}, queue_);
  queue_.zero(sum_.data(), sum_.bytes());
}

float GradientSum::take_mean(void* out, int64_t samples) {
  const float scale = 1 / static_cast<float>(std::max<int64_t>(1, samples));
  float squares = 0;
  updater_->squared_norm(sum_.as<float>(), norm_.as<float>(), queue_);
  take(out, scale);
  queue_.copy(&squares, norm_.data(), sizeof(squares));
  queue_.synchronize();
  return squares * scale * scale;
}

}  // namespace fastnet::training
