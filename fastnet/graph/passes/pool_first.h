#pragma once

// Passes that change a program's ops and leave its results as they are.

#include <vector>

#include "fastnet/graph/program.h"

namespace fastnet {

// A rising activation or a channel's bias never changes which pixel is the largest, so
// max_pool(relu(x + b)) = relu(max_pool(x) + b). On the right they and their gradients see only the
// pooled pixels, and the backward pass does not need the large tensor.
// Works on a forward pass. The tensors marked in `pinned` keep their meaning.
void pool_first(Program& program, const std::vector<bool>& pinned);

// Removes the ops that no result depends on.
void drop_dead_ops(Program& program);

}  // namespace fastnet
