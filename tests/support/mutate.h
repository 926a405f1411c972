#pragma once

#include <string>

#include "fastnet/core/random.h"

namespace fastnet::test {

// A few random edits, for seeded tests of readers.
inline std::string mutate(std::string bytes, Random& random) {
  for (uint64_t edits = 1 + random.below(3); edits > 0 && !bytes.empty(); --edits) {
    const size_t at = random.below(bytes.size());
    switch (random.below(6)) {
      case 0: bytes.resize(at); break;
      case 1: bytes.erase(at, random.below(8)); break;
      case 2: bytes.insert(at, bytes.substr(random.below(bytes.size()), random.below(16))); break;
      case 3: bytes[at] = '\xff'; break;
      default: bytes[at] = static_cast<char>(bytes[at] ^ 1 << random.below(8));
    }
  }
  return bytes;
}

}  // namespace fastnet::test
