#pragma once

#include <functional>

namespace fastnet {

// The body of a `main`. Sends the log to standard error, runs `body`, reports what it throws
// (once for the job, where every rank meets the same fault), leaves MPI, and returns the exit
// status: 0, 2 for an InputError, or 1.
int run_main(const std::function<void()>& body);

// Says that no rank will start MPI, so that run_main reports a fault without waiting for the
// others.
void work_alone();

}  // namespace fastnet
