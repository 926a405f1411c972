// Trades channels for pixels: C*r*r x H x W becomes C x H*r x W*r, as in PyTorch's PixelShuffle.
// It shows a layer that changes shape, with its own CPU loop and its own CUDA kernel.

#include <fastnet/layer.h>

using namespace fastnet;

namespace {

// The element of the small image that goes to `at` in the large one.
FASTNET_HOST_DEVICE Index source_of(Index at, int r) {
  return {at.example, (at.channel * r + at.row % r) * r + at.column % r, at.row / r, at.column / r};
}

// Copies element i of the large image from or to its place in the small one.
template <class T>
FASTNET_HOST_DEVICE void move_element(int64_t i, View<T> out, View<const T> in, int r, bool grow) {
  if (grow) {
    out[i] = in(source_of(out.index(i), r));
  } else {
    out(source_of(in.index(i), r)) = in[i];
  }
}

#ifdef __CUDACC__
template <class T>  // float or __nv_bfloat16
__global__ void shuffle_kernel(View<T> out, View<const T> in, int r, bool grow) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < out.size()) move_element(i, out, in, r, grow);
}
#endif

struct Shuffle {
  int r;
  bool grow;

  template <class T>  // float, or double in the gradient check
  void cpu(View<T> out, View<const T> in) const {
    for (int64_t i = 0; i < out.size(); ++i) move_element(i, out, in, r, grow);
  }

#ifdef __CUDACC__
  template <class T>
  void gpu(cudaStream_t stream, View<T> out, View<const T> in) const {
    constexpr int64_t kThreads = 256;
    shuffle_kernel<<<ceil_div(out.size(), kThreads), kThreads, 0, stream>>>(out, in, r, grow);
  }
#endif
};

class PixelShuffle {
 public:
  PixelShuffle(Options& options, Params& /*params*/, Shape in)
      : r_(options.require<int>("factor", {1, 64})) {
    if (in.channels % (r_ * r_) == 0) return;
    options.misfit("factor",
                   "the square of factor must divide the channels of its input, " + to_string(in));
  }

  Shape shape(Shape in) const { return {in.channels / (r_ * r_), in.height * r_, in.width * r_}; }

  Value forward(Graph& g, Value x) const { return run(g, Shuffle{r_, true}, shape(g.shape(x)), x); }

  // Each gradient goes back to where its element came from.
  Value backward(Graph& g, Value x, Value dy) const {
    return run(g, Shuffle{r_, false}, g.shape(x), dy);
  }

 private:
  int r_;
};

FASTNET_REGISTER_LAYER("pixel_shuffle", PixelShuffle);

}  // namespace
