#pragma once

#include <memory>

#include "fastnet/core/device.h"

namespace fastnet::cpu {

// Host memory, with queues that do their work before they return.
std::unique_ptr<Device> make_device(int threads);

}  // namespace fastnet::cpu
