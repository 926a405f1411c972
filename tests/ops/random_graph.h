#pragma once

#include "tests/support/chain.h"

namespace fastnet::test {

// A network of random general ops on a random shape. A `smooth` one has no maxima or comparisons,
// which finite differences could straddle.
Chain random_graph(uint64_t seed, bool smooth = false);

}  // namespace fastnet::test
