#pragma once

#include <memory>

#include "fastnet/graph/backend.h"

namespace fastnet::cpu {

// The CPU back end, on oneDNN. `threads` of 0 means one for each core in the affinity mask.
std::unique_ptr<Backend> make_backend(int threads = 0);

}  // namespace fastnet::cpu
