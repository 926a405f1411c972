#pragma once

#include <memory>
#include <vector>

#include "fastnet/graph/ops.h"

namespace fastnet {

// Turns Graph::gather()'s sources, which count channel first, into a table in memory order.
std::shared_ptr<const op::GatherTable> make_gather_table(const std::vector<int32_t>& sources,
                                                         Shape in, Shape out);

// The table that sends each output element's gradient back to its sources.
std::shared_ptr<const op::GatherTable> transposed(const op::GatherTable& table, Shape in);

}  // namespace fastnet
