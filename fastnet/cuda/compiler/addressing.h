#pragma once

// CUDA C++ that finds a FusedLoop's elements. In scope are the place `n`, `h`, `w` and `c`, and
// `pixel`, which counts the first three together. Input i is `x<i>`.

#include <string>

#include "fastnet/graph/passes/loop.h"

namespace fastnet::cuda {

const char* type_name(DType type);

// Where a tensor that is broadcast over `domain` has the element of this place.
std::string element_at(const op::Extents& extents, const op::Extents& domain);

// Statements that set the Pack `name` to `pack` elements of a load, a copy or a concatenation.
std::string fetch(const FusedLoop& loop, const FusedLoop::Step& step, int pack,
                  const std::string& name);

}  // namespace fastnet::cuda
