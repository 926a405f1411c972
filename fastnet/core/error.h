#pragma once

#include <stdexcept>

namespace fastnet {

// A failure that is not the user's doing. The program exits with status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A bad file or flag. The message gives place, cause and fix; the program exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace fastnet
