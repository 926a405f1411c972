#pragma once

#include <memory>

#include "fastnet/graph/backend.h"

namespace fastnet::cuda {

std::unique_ptr<Updater> make_updater(const ParamLayout& params, DType compute_type);

}  // namespace fastnet::cuda
