#pragma once

#include "fastnet/checkpoint/checkpoint.h"

namespace fastnet::test {

// A small checkpoint with every part, whose first weight is `mark`.
inline checkpoint::Checkpoint example(int64_t step, float mark = 1) {
  checkpoint::Checkpoint saved{
      .step = step,
      .classes = {"cat", "007"},
      .preprocessing =
          {{2, 1, 2}, {2, 3, 4}, 1, {Augmentation::Crop::random, true}, {{1, 2, 3, 4}, {0.1F, 2}}},
      .net = "[fc]\ntype=fc\n",
      .layer_params = "[fc]\nepsW=0.1\n",
      .weights = {{"fc.weight", {2, 4}, {mark, 2, 3, 4, 5, 6, 7, 8}}, {"fc.bias", {2}, {-1, 1}}},
      .state = {{"velocity.fc.bias", {2}, {0.5, 0.25}}}};
  saved.progress.set("samples", 128 * step);
  saved.settings.set("data", "/data/cats");
  return saved;
}

}  // namespace fastnet::test
