#include "tests/support/skip.h"

#include <cstdlib>
#include <iostream>

#include "tests/support/catch.h"

namespace fastnet::test {

void report_skip(const std::string& reason) {
  std::cout << "SKIPPED: " << Catch::getResultCapture().getCurrentTestName() << ": " << reason
            << std::endl;
}

const cuda::GpuSurvey& find_gpus_for_test() {
  static const cuda::GpuSurvey survey = cuda::find_gpus();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): tests set no variable while threads run.
  if (survey.gpus.empty() && std::getenv("FASTNET_REQUIRE_GPU") != nullptr) {
    FAIL("FASTNET_REQUIRE_GPU is set, but " << survey.why_none);
  }
  return survey;
}

}  // namespace fastnet::test
