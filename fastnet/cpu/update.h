#pragma once

#include <memory>

#include "fastnet/graph/backend.h"

namespace fastnet::cpu {

std::unique_ptr<Updater> make_updater(int threads, const ParamLayout& params);

}  // namespace fastnet::cpu
