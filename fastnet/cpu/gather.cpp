#include "fastnet/cpu/kernels.h"

namespace fastnet::cpu {

Stage make_stage(const op::Gather& gather, const Site& site) {
  return {[table = gather.table, size = site.out_size()](const Row& row) {
    const float* x = row.in(0);
    float* y = row.out();
    for (int64_t e = 0; e < size; ++e) {
      float sum = 0;
      for (int s = table->starts[e]; s < table->starts[e + 1]; ++s) sum += x[table->sources[s]];
      y[e] = sum;
    }
  }};
}

}  // namespace fastnet::cpu
