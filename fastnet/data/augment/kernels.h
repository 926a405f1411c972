#pragma once

#include <memory>

#include "fastnet/core/device.h"
#include "fastnet/core/image_kernels.h"

namespace fastnet::data {

// The device's own kernels for up to `batch_size` images a call. One that has none must keep its
// memory on the host, where `threads` threads do the work.
std::unique_ptr<augment::ImageKernels> make_image_kernels(Device& device, int batch_size,
                                                          int threads);

}  // namespace fastnet::data
