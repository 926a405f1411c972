#include "fastnet/cpu/threads.h"

#include <omp.h>

#include <exception>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace fastnet::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushDenormals = 0x8040;  // MXCSR's FTZ and DAZ
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
constexpr uint64_t kFlushDenormals = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t /*mode*/) {}
#endif

}  // namespace

ThreadScope::ThreadScope(int count)
    : previous_count_(omp_get_max_threads()), previous_mode_(float_mode()) {
  omp_set_num_threads(count);
  parallel_for(count, [](Share) { set_float_mode(float_mode() | kFlushDenormals); });
}

ThreadScope::~ThreadScope() {
  omp_set_num_threads(previous_count_);
  set_float_mode(previous_mode_);
}

int thread_count() { return omp_get_max_threads(); }

void parallel_for(int64_t count, const std::function<void(Share)>& body) {
  const int parts = thread_count();
  if (parts == 1 || omp_get_level() > 0) return body({0, 0, count});
  std::exception_ptr failure;
#pragma omp parallel for schedule(static)
  for (int part = 0; part < parts; ++part) {
    try {
      body({part, count * part / parts, count * (part + 1) / parts});
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fastnet::cpu
