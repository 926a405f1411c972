#pragma once

namespace fastnet {

// What to take of an image along one axis: [begin, begin + length) is scaled to `scaled` pixels,
// and the output starts at `offset` of those. Where it reaches outside them it is black.
struct AxisCut {
  int begin = 0;
  int length = 0;
  int scaled = 0;
  int offset = 0;
};

struct Cut {
  AxisCut rows;
  AxisCut columns;
};

}  // namespace fastnet
