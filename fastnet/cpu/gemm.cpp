#include "fastnet/cpu/gemm.h"

#include <oneapi/dnnl/dnnl.h>

#include <string>

#include "fastnet/core/error.h"

namespace fastnet::cpu {

void gemm(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_pitch,
          float beta) {
  const dnnl_status_t status = dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n,
                                          k, 1, a.data, a.pitch, b.data, b.pitch, beta, c, c_pitch);
  if (status != dnnl_success)
    throw Error("dnnl_sgemm failed with status " + std::to_string(status));
}

}  // namespace fastnet::cpu
