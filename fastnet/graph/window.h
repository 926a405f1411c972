#pragma once

namespace fastnet {

struct Extent {
  int height = 1;
  int width = 1;

  bool operator==(const Extent&) const = default;
};

// A sliding window. Tap u of output row i reads input row i * stride - padding + u * dilation,
// and columns likewise. The output's shape says how many windows there are, so the last may hang
// over the bottom and right edges, or stop short of them.
struct Window {
  Extent size;
  Extent stride;
  Extent padding{0, 0};  // a pool's may be negative
  Extent dilation;       // a pool's is 1
};

}  // namespace fastnet
