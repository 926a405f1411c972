#pragma once

#include <string>

#include "fastnet/core/error.h"

namespace fastnet::test {

// The message of the error that `action` throws, or "(nothing was thrown)". An error of any other
// type passes through, and fails the test.
template <class Thrown = InputError, class Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace fastnet::test
