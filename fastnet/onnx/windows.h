#pragma once

// The ops that slide a window or move elements, in ONNX's terms. x is N x C x H x W, and one
// example of it has the shape `in`.

#include "fastnet/graph/ops.h"
#include "fastnet/onnx/net.h"

namespace fastnet::onnx {

// `filters` are laid out as in a checkpoint.
Name convolve(Net& net, const Name& x, Shape in, const op::Conv& conv, std::vector<float> filters,
              Shape out);
Name convolve_transposed(Net& net, const Name& x, Shape in, const op::Conv& conv,
                         std::vector<float> filters, Shape out);
Name pool(Net& net, const Name& x, Shape in, const op::Pool& pool, Shape out);
Name normalise(Net& net, const Name& x, Shape in, const op::Lrn& norm);
Name gather(Net& net, const Name& x, Shape in, const op::GatherTable& table, Shape out);

}  // namespace fastnet::onnx
