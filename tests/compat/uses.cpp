// Uses every name and member of the released headers. It is compiled and linked, and calls none of
// them. With -DONLY=N it takes one header alone.

#include <type_traits>

#if defined(__CUDACC__)
#define HAS_NVCC 1
#elif defined(WITH_CUDA_HEADERS)
#define HAS_CUDA 1
#define HAS_HOST 1
#else
#define HAS_HOST 1
#endif

#ifdef ONLY
#define WANTED(number, needs) (ONLY == (number) && HAS_##needs)
#else
#define WANTED(number, needs) HAS_##needs
#endif

namespace fastnet {}
namespace fn = fastnet;

inline void* volatile nowhere = nullptr;

template <class T>
T&& any() {
  return static_cast<T&&>(*static_cast<std::remove_reference_t<T>*>(nowhere));
}

template <class T>
void use(T /*value*/) {}

#include "fixtures/uses-0.1.inc"
