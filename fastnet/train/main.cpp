#include "fastnet/train/main.h"

#include <cstdio>
#include <exception>

#include "fastnet/core/error.h"
#include "fastnet/train/log.h"

namespace fastnet {

int run_main(const std::function<void()>& body) {
  log::start();
  try {
    body();
    if (std::fflush(stdout) != 0) throw Error("cannot write the results to standard output");
    return 0;
  } catch (const std::exception& error) {
    log::error("{}", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace fastnet
