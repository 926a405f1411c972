#pragma once

#include <string>

#include "fastnet/cuda/backend.h"

namespace fastnet::test {

// Prints "SKIPPED: <the running test>: <reason>", which scripts/test collects.
void report_skip(const std::string& reason);

// With FASTNET_REQUIRE_GPU set, finding none fails the running test.
const cuda::GpuSurvey& find_gpus_for_test();

}  // namespace fastnet::test

// Leaves the test visibly. Catch2 2 has no SKIP, and version 3 fails a run that skips everything.
#define SKIP_UNLESS(condition, reason)      \
  do {                                      \
    if (!(condition)) {                     \
      ::fastnet::test::report_skip(reason); \
      return;                               \
    }                                       \
  } while (false)
