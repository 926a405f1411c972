#pragma once

// What a user's kernel sees of its tensors. All of it works on the CPU and the GPU alike.

#include <type_traits>

#include "fastnet/graph/kernel.h"

namespace fastnet {

// The type to do arithmetic in, for tensors that hold T: double in a gradient check, else float.
template <class T>
using Real = std::conditional_t<std::is_same_v<std::remove_const_t<T>, double>, double, float>;

struct Index {
  int example = 0;  // or the row of a parameter
  int channel = 0;
  int row = 0;
  int column = 0;
};

// `examples` blocks of `shape`. T is float, double or, on a GPU, __nv_bfloat16.
template <class T>
struct View {
  T* data = nullptr;
  int examples = 0;  // the batch size, or a parameter's rows
  Shape shape;

  FASTNET_HOST_DEVICE int64_t size() const { return examples * shape.size(); }
  // In the order of memory, where the channel varies fastest.
  FASTNET_HOST_DEVICE T& operator[](int64_t i) const { return data[i]; }
  FASTNET_HOST_DEVICE T& operator()(int example, int channel, int row = 0, int column = 0) const {
    return data[example * shape.size() + shape.index(channel, row, column)];
  }
  FASTNET_HOST_DEVICE T& operator()(Index at) const {
    return (*this)(at.example, at.channel, at.row, at.column);
  }

  // Where element i of memory stands. No tensor is too large for 32 bits, which divide faster.
  FASTNET_HOST_DEVICE Index index(int64_t i) const {
    const int pixel = static_cast<int>(i) / shape.channels;
    const int line = pixel / shape.width;
    return {line / shape.height, static_cast<int>(i) % shape.channels, line % shape.height,
            pixel % shape.width};
  }
};

// The batch. Pass `Examples{}` as an input, and the kernel gets one that is filled in.
// On a GPU, read it in device code only.
struct Examples {
  const BatchInfo* batch = nullptr;
  const Sample* samples = nullptr;

  // A short batch is padded. Leave the examples from here on out of any sum over the batch.
  FASTNET_HOST_DEVICE int count() const { return batch->count; }
  FASTNET_HOST_DEVICE int label(int example) const { return samples[example].label; }
};

namespace detail {

template <class T>
View<T> view_of(const RawTensor& tensor) {
  return {static_cast<T*>(tensor.data), static_cast<int>(tensor.rows), tensor.shape};
}

}  // namespace detail
}  // namespace fastnet
