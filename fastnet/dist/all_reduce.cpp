#include "fastnet/dist/all_reduce.h"

#include <algorithm>
#include <array>

#include <deque>
#include <utility>

#include "fastnet/core/bfloat16.h"
#include "fastnet/dist/mpi.h"

namespace fastnet::dist {
namespace {

// `values` is a multiple of ParamLayout::kAlignment long.
double sum_of_squares(std::span<const float> values) {
  std::array<double, 8> sums{};
  for (size_t i = 0; i < values.size(); i += sums.size()) {
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += double{values[i + j]} * values[i + j];
  }
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

class MpiAllReduce final : public AllReduce {
 public:
  MpiAllReduce(Device& device, ParamLayout params, DType type, void* gradient)
      : device_(device),
        params_(std::move(params)),
        type_(type),
        gradient_(static_cast<std::byte*>(gradient)),
        pinned_(device.is_gpu() ? device.allocate_pinned(params_.bytes(type)) : Buffer()),
        host_(device.is_gpu() ? pinned_.data() : gradient_),
        widened_(type == DType::bf16 ? params_.trained_size() : 0),
        down_(device.make_queue()),
        up_(device.make_queue()),
        returned_(device.make_event()) {}

  void add(Bucket bucket, float weight, Event& written) override {
    constexpr int64_t kChunkSize = int64_t{1} << 22;
    down_->wait(written);
    // A chunk is all of one type, so it ends where the state begins.
    for (int64_t begin = bucket.begin; begin < bucket.end;) {
      const int64_t limit = begin < params_.trained_size() ? params_.trained_size() : bucket.end;
      const Bucket range{begin, std::min({begin + kChunkSize, limit, bucket.end})};
      if (host_ != gradient_) down_->copy(host_ + at(begin), gradient_ + at(begin), bytes(range));
      down_->record(*chunks_.emplace_back(Chunk{range, weight, device_.make_event()}).copied);
      begin = range.end;
    }
  }

  std::optional<float> poll() override {
    for (; started_ < chunks_.size() && chunks_[started_].copied->ready(); ++started_) {
      start(chunks_[started_]);
    }
    for (; started_ > 0 && chunks_.front().request.done(); --started_) {
      finish(chunks_.front().range);
      chunks_.pop_front();
    }
    if (!chunks_.empty() || !returned_->ready()) return std::nullopt;
    return static_cast<float>(std::exchange(squared_norm_, 0));
  }

 private:
  struct Chunk {
    Bucket range;
    float weight = 0;
    std::unique_ptr<Event> copied;
    mpi::Request request;
  };

  size_t at(int64_t element) const { return params_.byte_offset(element, type_); }
  size_t bytes(Bucket range) const { return at(range.end) - at(range.begin); }
  bool is_narrow(Bucket range) const { return range.begin < std::ssize(widened_); }
  uint16_t* narrow(Bucket range) const {
    return reinterpret_cast<uint16_t*>(host_ + at(range.begin));
  }
  std::span<float> wide(Bucket range) {
    float* first = is_narrow(range) ? &widened_[range.begin]
                                    : reinterpret_cast<float*>(host_ + at(range.begin));
    return {first, static_cast<size_t>(range.end - range.begin)};
  }

  void start(Chunk& chunk) {
    const std::span<float> values = wide(chunk.range);
    if (is_narrow(chunk.range)) {
      std::transform(narrow(chunk.range), narrow(chunk.range) + values.size(), values.begin(),
                     bfloat16::to_float);
    }
    for (float& value : values) value *= chunk.weight;
    if (mpi::size() > 1) chunk.request = mpi::Request::sum(values.data(), values.size());
  }

  void finish(Bucket range) {
    const std::span<float> values = wide(range);
    // Observed state adds nothing to the norm, unless it is not finite.
    squared_norm_ += (range.begin < params_.trained_size() ? 1 : 0) * sum_of_squares(values);
    if (is_narrow(range)) std::ranges::transform(values, narrow(range), bfloat16::from_float);
    if (host_ == gradient_) return;
    up_->copy(gradient_ + at(range.begin), host_ + at(range.begin), bytes(range));
    up_->record(*returned_);
  }

  Device& device_;
  ParamLayout params_;
  DType type_;
  std::byte* gradient_;
  Buffer pinned_;
  std::byte* host_;  // the gradient where the host can see it
  std::vector<float> widened_;
  std::unique_ptr<Queue> down_;
  std::unique_ptr<Queue> up_;
  std::unique_ptr<Event> returned_;
  std::deque<Chunk> chunks_;
  size_t started_ = 0;
  double squared_norm_ = 0;
};

}  // namespace

std::unique_ptr<AllReduce> make_mpi_all_reduce(Device& device, const ParamLayout& params,
                                               DType type, void* gradient) {
  return std::make_unique<MpiAllReduce>(device, params, type, gradient);
}

}  // namespace fastnet::dist
