#pragma once

#include <span>
#include <vector>

#include "fastnet/core/param_layout.h"
#include "fastnet/core/random.h"
#include "tests/support/backends.h"

namespace fastnet::test {

// Normal values that bf16 holds exactly, with zeros between the tensors.
inline std::vector<double> random_values(const ParamLayout& params, uint64_t seed, double scale) {
  Random random(seed);
  std::vector<double> values(params.size());
  for (const ParamInfo& param : params.params()) {
    for (double& value : std::span(values).subspan(param.offset, param.size())) {
      value = round_to_bf16(scale * random.normal());
    }
  }
  return values;
}

}  // namespace fastnet::test
