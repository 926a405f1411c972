#pragma once

// A run that diverges passes through weights that are huge but finite, and may save them. So a
// checkpoint counts as sound only once a later step has had a sane loss, and the newest such
// checkpoint is never pruned.

#include <cstdint>
#include <optional>
#include <string>

#include "fastnet/checkpoint/record.h"
#include "fastnet/strategy/strategy.h"

namespace fastnet::training {

class DivergenceWatch {
 public:
  DivergenceWatch() = default;
  // From the `progress` of a checkpoint.
  DivergenceWatch(const checkpoint::Record& record, int64_t step);
  void write_to(checkpoint::Record& record) const;

  void add(const StepResult& result);
  int64_t sound_step() const { return sound_step_; }  // the latest whose weights had a sane loss
  bool diverging() const { return diverging_; }       // whether the latest loss was not sane

 private:
  std::optional<double> first_loss_;
  int64_t sound_step_ = 0;
  bool diverging_ = false;
};

}  // namespace fastnet::training
