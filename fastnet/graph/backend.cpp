#include "fastnet/graph/backend.h"

#include "fastnet/core/error.h"

namespace fastnet {
namespace {

[[noreturn]] void refuse_to_sum() {
  throw Error("this back end cannot sum gradients; use --rule shared or dana, and no --accumulate");
}

}  // namespace

void Updater::combine(void* /*out*/, DType /*type*/, op::Term /*x*/, op::Term /*y*/,
                      Queue& /*queue*/) {
  refuse_to_sum();
}

void Updater::squared_norm(const float* /*x*/, float* /*out*/, Queue& /*queue*/) {
  refuse_to_sum();
}

}  // namespace fastnet
