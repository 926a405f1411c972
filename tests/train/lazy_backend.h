#pragma once

// The CPU back end, dressed as a GPU. Its queues put their work off until somebody waits, and then
// run it in a random order that only events constrain, so a missing wait changes the result.

#include <functional>
#include <memory>

#include "fastnet/graph/backend.h"

namespace fastnet::test {

// Places to inject faults. Each may be empty.
struct Hooks {
  std::function<void(Mode, const Batch&)> on_load;
  std::function<void(void* gradient, StepReport&)> on_gradient;  // once it has been computed
  std::function<void()> on_collect;                              // in training
  std::function<void()> on_exit;                                 // when the back end goes
};

std::unique_ptr<Backend> make_lazy_backend(uint64_t seed, Hooks hooks = {});

}  // namespace fastnet::test
