#include "tests/support/skip.h"

#include <iostream>

#include "tests/support/catch.h"

namespace fastnet::test {

void report_skip(const std::string& reason) {
  std::cout << "SKIPPED: " << Catch::getResultCapture().getCurrentTestName() << ": " << reason
            << std::endl;
}

}  // namespace fastnet::test
