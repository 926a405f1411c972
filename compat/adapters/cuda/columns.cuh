#pragma once

namespace fastnet::cuda {

template <int N>
using Totals = PartialSums<N>;

}  // namespace fastnet::cuda
