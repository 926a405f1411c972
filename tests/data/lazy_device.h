#pragma once

#include <memory>

#include "fastnet/core/device.h"

namespace fastnet::test {

// Host memory with queues that put work off for as long as a GPU's may: until something waits for
// it. A buffer that is reused too early then shows, every time, as wrong bytes.
// It has DeviceReaders too, whose decoder refuses any batch with a file that holds "refuse".
std::unique_ptr<Device> make_lazy_device();

}  // namespace fastnet::test
