#include "fastnet/cuda/kernels/tensor_maps.h"

#include <fmt/core.h>

#include <array>

#include "fastnet/core/error.h"
#include "fastnet/cuda/kernels/sizes.h"
#include "fastnet/cuda/runtime/dynamic_library.h"

namespace fastnet::cuda {
namespace {

// The program must start without a driver, so it is not linked.
struct MapEncoders {
  DynamicLibrary library{"libcuda.so.1"};
  FASTNET_IMPORT(cuTensorMapEncodeTiled);
  FASTNET_IMPORT(cuTensorMapEncodeIm2col);
};

const MapEncoders& map_encoders() {
  static const MapEncoders functions;
  return functions;
}

void check_encoding(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  throw Error(fmt::format("the driver refused a tensor map (error {}); pass --disable-pass wgmma",
                          static_cast<int>(status)));
}

// The windows' corners run from `first` to the last pixel plus `last`.
CUtensorMap im2col_map(const void* images, int64_t batch, Shape shape, Extent first, Extent last,
                       Extent stride, int slots) {
  const auto wide = [](int64_t x) { return static_cast<cuuint64_t>(x); };
  const auto narrow = [](int x) { return static_cast<cuuint32_t>(x); };
  const std::array sizes{wide(shape.channels), wide(shape.width), wide(shape.height), wide(batch)};
  const std::array bytes{2 * sizes[0], 2 * sizes[0] * sizes[1], 2 * wide(shape.size())};
  const std::array lower{first.width, first.height};
  const std::array upper{last.width, last.height};
  const std::array steps{1U, narrow(stride.width), narrow(stride.height), 1U};
  CUtensorMap map{};
  check_encoding(map_encoders().cuTensorMapEncodeIm2col(
      &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, sizes.size(), const_cast<void*>(images), sizes.data(),
      bytes.data(), lower.data(), upper.data(), kTileChannels, slots, steps.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

int reach_of(const Window& window, int Extent::*axis) {
  return (window.size.*axis - 1) * window.dilation.*axis;
}

// Whether the groups are such that a tile's channels depend on the same channels alone.
bool has_diagonal_groups(const ConvProblem& problem) {
  return problem.x.channels == problem.y.channels &&
         kTileChannels % (problem.x.channels / problem.groups) == 0;
}

// A map has 8 bits for each corner and offset, and 3 for a stride.
bool fits_map(const Window& window, int Extent::*axis) {
  constexpr int kMostReach = 127;
  constexpr int kMostStride = 8;
  return window.padding.*axis >= 0 && window.padding.*axis <= reach_of(window, axis) &&
         reach_of(window, axis) <= kMostReach && window.stride.*axis <= kMostStride;
}

}  // namespace

bool has_wgmma([[maybe_unused]] const Lowering& lowering) {
#ifdef FASTNET_HAS_WGMMA
  constexpr int kHopper = 9;
  return lowering.options.passes.wgmma && lowering.compute_type() == DType::bf16 &&
         lowering.device.properties().major == kHopper && map_encoders().library.usable();
#else
  return false;
#endif
}

std::optional<SlotGrid> SlotGrid::of(const ConvProblem& problem) {
  SlotGrid grid{problem.batch, problem.x, {problem.y.height, problem.y.width}, problem.window};
  Window& window = grid.window;
  if (problem.direction == Direction::input_grad) {
    if (window.stride != Extent{1, 1}) return std::nullopt;
    grid.in = problem.y;
    grid.out = {problem.x.height, problem.x.width};
    for (const auto axis : {&Extent::height, &Extent::width}) {
      window.padding.*axis = reach_of(window, axis) - window.padding.*axis;
    }
  }
  const int reach = reach_of(window, &Extent::width);
  const bool shares = window.stride.width == 1 && reach > 0 && reach <= kHaloSlots;
  grid.pitch = shares ? grid.in.width + window.padding.width : grid.out.width;
  grid.taps_per_copy = shares ? window.size.width : 1;

  constexpr int64_t kMostSlots = 1 << 30;
  const bool fits = fits_map(window, &Extent::height) && fits_map(window, &Extent::width) &&
                    problem.x.channels % kPack == 0 && problem.y.channels % kPack == 0 &&
                    (problem.groups == 1 || has_diagonal_groups(problem)) &&
                    grid.batch * grid.out.height * grid.pitch < kMostSlots;
  return fits ? std::optional(grid) : std::nullopt;
}

CUtensorMap SlotGrid::input_map(const void* x, int channels) const {
  const Extent padding = window.padding;
  const Extent last{padding.height - reach_of(window, &Extent::height),
                    taps_per_copy > 1 ? 0 : padding.width - reach_of(window, &Extent::width)};
  return im2col_map(x, batch, {channels, in.height, in.width}, {-padding.height, -padding.width},
                    last, window.stride, copied_slots());
}

CUtensorMap SlotGrid::output_map(const void* y, int channels) const {
  return im2col_map(y, batch, {channels, out.height, out.width}, {0, 0}, {0, pitch - out.width},
                    {1, 1}, kRunSlots);
}

CUtensorMap filter_map(const void* w, int filters, int taps, int channels) {
  const auto wide = [](int x) { return static_cast<cuuint64_t>(x); };
  const std::array sizes{wide(channels), wide(taps), wide(filters)};
  const std::array bytes{2 * sizes[0], 2 * sizes[0] * sizes[1]};
  const std::array<cuuint32_t, 3> box{kTileChannels, 1, kTileChannels};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};
  CUtensorMap map{};
  check_encoding(map_encoders().cuTensorMapEncodeTiled(
      &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, sizes.size(), const_cast<void*>(w), sizes.data(),
      bytes.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

}  // namespace fastnet::cuda
