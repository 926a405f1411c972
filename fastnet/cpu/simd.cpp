#include "fastnet/cpu/simd.h"

#include <oneapi/dnnl/dnnl.h>

namespace fastnet::cpu {

int native_lanes() {
  // Each instruction set's bits include those of the sets that it extends.
  const auto has = [](dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; };
  if (has(dnnl_cpu_isa_avx512_core)) return 16;
  return has(dnnl_cpu_isa_avx2) ? 8 : 4;
}

}  // namespace fastnet::cpu
