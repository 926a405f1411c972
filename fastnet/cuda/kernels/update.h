#pragma once

#include <memory>

#include "fastnet/graph/backend.h"

namespace fastnet::cuda {

class Libraries;

// Muon and squared_norm() need the last two.
std::unique_ptr<Updater> make_updater(const ParamLayout& params, DType compute_type,
                                      Device* device = nullptr, Libraries* libraries = nullptr);

}  // namespace fastnet::cuda
