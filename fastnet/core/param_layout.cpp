#include "fastnet/core/param_layout.h"

#include <algorithm>

namespace fastnet {
namespace {

// Transposes each of `count` matrices of `rows` x `columns`.
void transpose(int64_t count, int64_t rows, int64_t columns, const float* in, float* out) {
  for (int64_t m = 0; m < count; ++m, in += rows * columns, out += rows * columns) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) out[c * rows + r] = in[r * columns + c];
    }
  }
}

}  // namespace

ParamLayout::ParamLayout(std::vector<ParamInfo> params) : params_(std::move(params)) {
  const auto place = [this](bool state) {
    for (ParamInfo& param : params_) {
      if (param.is_state != state) continue;
      param.offset = size_;
      size_ += round_up(param.size(), kAlignment);
    }
  };
  place(false);
  trained_size_ = size_;
  place(true);
}

size_t ParamLayout::byte_offset(int64_t offset, DType type) const {
  const int64_t trained = std::min(offset, trained_size_);
  return trained * size_of(type) + (offset - trained) * sizeof(float);
}

std::vector<Bucket> ParamLayout::buckets(int count) const {
  // Convolutions come first and hold few of the weights but most of the work.
  constexpr int64_t kFirstShare = 8;
  std::vector<Bucket> buckets;
  int64_t begin = 0;
  for (const ParamInfo& param : params_) {
    const int64_t left = count - std::ssize(buckets);
    if (left <= 1) break;
    if (param.is_state || param.offset == begin) continue;
    const int64_t target = (size_ - begin) / (begin == 0 ? std::max(left, kFirstShare) : left);
    if (param.offset + param.size() / 2 - begin <= target) continue;
    buckets.push_back({begin, param.offset});
    begin = param.offset;
  }
  buckets.push_back({begin, size_});
  return buckets;
}

void to_channel_first(const ParamInfo& param, std::span<const float> slice, std::span<float> out) {
  transpose(param.rows, param.row.positions(), param.row.channels, slice.data(), out.data());
}

void to_channel_last(const ParamInfo& param, std::span<const float> tensor, std::span<float> out) {
  transpose(param.rows, param.row.channels, param.row.positions(), tensor.data(), out.data());
}

}  // namespace fastnet
