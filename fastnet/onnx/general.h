#pragma once

// The general ops in ONNX's terms, where a tensor is N x C x H x W.

#include <optional>
#include <vector>

#include "fastnet/graph/ops.h"
#include "fastnet/onnx/net.h"

namespace fastnet::onnx {

// `expr` over all of `domain`, given inputs of these shapes. Nothing if it depends on the batch.
std::optional<Name> evaluate(Net& net, const op::Expr& expr, const std::vector<Name>& inputs,
                             const std::vector<Shape>& shapes, Shape domain);
Name reduce(Net& net, const Name& x, Shape in, op::Reduce::Kind kind, Shape out);
Name matmul(Net& net, const Name& a, const Name& b, op::Matmul::Form form);
// Nothing if it adds elements together.
std::optional<Name> strided_copy(Net& net, const Name& x, Shape in, const op::Copy& copy,
                                 Shape out);

}  // namespace fastnet::onnx
