#include "fastnet/cuda/kernels/implicit_gemm.cuh"

namespace fastnet::cuda {
namespace {

constexpr int kHopperSharedBytes = 227 << 10;
constexpr int kRingBytes = kHopperSharedBytes - sizeof(GemmHandoff);

// Shares the memory out between the rings. `steps` stages of filters make a tile.
void plan_rings(ImplicitGemm& p, int steps) {
  constexpr int kLeastPixelBytes = 64 << 10;  // to keep the memory busy
  const int pixel_bytes = p.pixel_stage_bytes();
  const int filter_bytes = p.filter_stage_bytes();
  const int least_stages = std::max(3, kLeastPixelBytes / pixel_bytes);
  p.keeps_filters = steps <= (kRingBytes - least_stages * pixel_bytes) / filter_bytes;
  if (p.keeps_filters) {
    p.filter_stages = steps;
    p.pixel_stages = (kRingBytes - steps * filter_bytes) / pixel_bytes;
    return;
  }
  p.pixel_stages = std::max(3, kRingBytes / (pixel_bytes + p.taps_per_copy * filter_bytes));
  p.filter_stages = (kRingBytes - p.pixel_stages * pixel_bytes) / filter_bytes;
}

}  // namespace

ImplicitGemm::ImplicitGemm(const SlotGrid& grid, const GemmArguments& arguments, bool is_gradient,
                           bool is_wide, bool is_diagonal)
    : slots(grid),
      ending(arguments.ending),
      columns(arguments.columns),
      taps_per_copy(grid.taps_per_copy),
      run_bytes(grid.copied_slots() * kTileRowBytes),
      wide(is_wide),
      diagonal(is_diagonal),
      partial(arguments.partial),
      parts(arguments.parts) {
  const int taps = grid.window.size.height * grid.window.size.width;
  int steps = 0;
  for (int i = 0; i < 2; ++i) {
    const GemmTerm& term = i == 0 ? arguments.first : arguments.second;
    depths[i] = diagonal && term.depth > 0 ? kTileChannels : term.depth;
    if (term.depth == 0) continue;
    pixel_maps[i] = grid.input_map(term.x, term.depth);
    filter_maps[i] = is_gradient && !diagonal ? filter_map(term.w, depths[i], taps, columns)
                                              : filter_map(term.w, columns, taps, depths[i]);
    steps += ceil_div(depths[i], kTileChannels) * taps;
  }
  tiles = ceil_div(slots.count, tile_slots());
  plan_rings(*this, steps);
}

int ImplicitGemm::shared_bytes() const {
  return sizeof(GemmHandoff) + pixel_stages * pixel_stage_bytes() +
         filter_stages * filter_stage_bytes();
}

dim3 ImplicitGemm::grid(int multiprocessors) const {
  const int across = ceil_div(columns, tile_channels());
  const int most = partial != nullptr ? std::min(tiles, parts) : tiles;
  return dim3(across, std::clamp(multiprocessors / across, 1, most));
}

void expand_groups(const bf16* w, int filters, int taps, int group_width, bf16* expanded,
                   cudaStream_t stream) {
  each(int64_t{filters} * taps * kTileChannels, stream, [=] __device__(int64_t i) {
    const int row = static_cast<int>(i / kTileChannels);
    const int group_start = row / taps % kTileChannels / group_width * group_width;
    const int channel = static_cast<int>(i % kTileChannels) - group_start;
    expanded[i] = channel >= 0 && channel < group_width ? w[row * group_width + channel] : bf16{};
  });
}

}  // namespace fastnet::cuda
