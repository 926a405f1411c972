#pragma once

#include <vector>

#include "fastnet/graph/program.h"

namespace fastnet {

// Whether the op is an Elementwise, a Reduce, a Copy or a Concat.
bool is_general(const Op& op);

// The op spelt as such ops, one for each output, or nothing if it needs a kernel of its own.
// Ops such as Bias and Relu keep their names in a program, so that a back end can put them into
// the epilogue of a convolution; where it does not, it runs this form.
std::vector<Op> general_form(const Program& program, const Op& op);

// What a general op loops over.
op::Extents domain_of(const Program& program, const Op& op);

}  // namespace fastnet
