#pragma once

#include <string>

namespace fastnet::test {

// Prints "SKIPPED: <the running test>: <reason>", which scripts/test collects.
void report_skip(const std::string& reason);

}  // namespace fastnet::test

// Leaves the test visibly. Catch2 2 has no SKIP, and version 3 fails a run that skips everything.
#define SKIP_UNLESS(condition, reason)      \
  do {                                      \
    if (!(condition)) {                     \
      ::fastnet::test::report_skip(reason); \
      return;                               \
    }                                       \
  } while (false)
