#pragma once

#include "fastnet/launch/plan.h"

namespace fastnet::launch {

// Finds this program, the mpirun that it was built with, and what that can do.
Site inspect_site();

}  // namespace fastnet::launch
