// The standard's std::bad_alloc does not say how much was asked for, so the program throws its own.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <new>

#ifndef __SANITIZE_ADDRESS__  // which replaces these itself

namespace {

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(size_t bytes) {
    std::snprintf(text_.data(), text_.size(), "cannot allocate %.1f MiB more",
                  static_cast<double>(bytes) / (1 << 20));
  }
  const char* what() const noexcept override { return text_.data(); }

 private:
  std::array<char, 64> text_{};
};

}  // namespace

void* operator new(size_t bytes) {
  if (void* block = std::malloc(std::max<size_t>(bytes, 1))) return block;
  throw OutOfMemory(bytes);
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

#endif
