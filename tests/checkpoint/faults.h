#pragma once

// Breaks a system call that changes files. This program's own write(), fsync() and so on take the
// place of the C library's, also within libfastnet, so the product needs no hooks.

#include <string>

namespace fastnet::test {

class Fault {
 public:
  enum class Kind {
    full_disk,  // the call fails with ENOSPC
    kill,       // the process gets SIGKILL just before it
  };

  // Strikes once, at the call after `spared` others, unless it is destroyed first.
  Fault(Kind kind, int spared);
  ~Fault();
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;

  static std::string struck();  // the call's name, or nothing so far
};

}  // namespace fastnet::test
