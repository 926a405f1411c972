#pragma once

// Every parameter of a network lives in one flat buffer, the same on every rank and device.
// A gradient has the same layout, so it is one message and its update is one kernel.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fastnet/core/dtype.h"
#include "fastnet/core/shape.h"

namespace fastnet {

// A learning rate as a function of the run's progress.
struct Schedule {
  enum class Kind { constant, linear, exponential, stepped, discrete, cosine };
  Kind kind = Kind::constant;
  double base = 0;
  double factor = 1;  // tgtFactor; for `discrete`, the factor of each phase
  int phases = 1;
};

// Rescales each row of a parameter after every update.
struct NormConstraint {
  enum class Kind {
    none,
    exact,    // norm(w) = max
    at_most,  // norm(w) <= max
    centred,  // min <= norm(w - mean w) / n <= max, for a row of n weights
  };
  Kind kind = Kind::none;
  float min = 0;
  float max = 0;
};

// Which optimizer a parameter has.
struct Method {
  enum class Kind { sgd, nesterov, adamw, muon };
  Kind kind = Kind::sgd;
  float square_decay = 0;  // AdamW's second beta; the first is the momentum
  float epsilon = 0;
  int ns_steps = 0;          // Muon's Newton-Schulz steps
  bool renormalize = false;  // Muon: rescale each block to the norm sqrt(rows) before its update

  bool is_sgd() const { return kind == Kind::sgd || kind == Kind::nesterov; }
  bool operator==(const Method&) const = default;
};

struct Learning {
  Schedule rate;
  float momentum = 0;
  float decay = 0;
  int period = 1;  // gradients averaged into one update
  NormConstraint constraint;
  float warmup = 0;  // the share of the run over which the rate rises from 0
  Method method;
  bool is_bias = false;  // it learns by epsB and momB
};

struct ParamInfo {
  std::string name;           // "conv1.weight"
  std::vector<int64_t> dims;  // as a checkpoint has it: PyTorch's layout
  // In the flat buffer it is `rows` blocks (filters, units) of shape `row`, each channel last.
  int64_t rows = 1;
  Shape row;
  Learning learning;
  bool frozen = false;  // no gradient is computed for it
  // Untrained state, such as a running mean. Its slice of a gradient holds an observed value,
  // and an update moves the state `merge_rate` of the way there.
  bool is_state = false;
  float merge_rate = 0;
  int64_t offset = 0;  // in elements; set by ParamLayout

  int64_t size() const { return rows * row.size(); }
  // Its optimizer updates this many rows together, so a shard never cuts between them.
  int64_t block_rows() const {
    constexpr int64_t kMuonBlockRows = 256;
    return learning.method.kind == Method::Kind::muon ? kMuonBlockRows : 1;
  }
};

// A run of whole parameters that travels and is updated together.
struct Bucket {
  int64_t begin = 0;  // in elements
  int64_t end = 0;
};

// Trained parameters come first, in layer order, and state follows. The gaps between hold zeros.
//
// The master's buffer is all fp32. The *working copy* that an executor reads, and the gradient
// that it writes, hold trained parameters in the compute type and state in fp32.
class ParamLayout {
 public:
  static constexpr int64_t kAlignment = 256;  // in elements: 512 bytes of bf16

  ParamLayout() = default;
  explicit ParamLayout(std::vector<ParamInfo> params);

  // In the order given, which is not the order in memory if there is state.
  const std::vector<ParamInfo>& params() const { return params_; }
  int64_t size() const { return size_; }
  int64_t trained_size() const { return trained_size_; }
  Bucket whole() const { return {0, size_}; }

  // Where the element at `offset` lies in a working copy or gradient of the given compute type.
  size_t byte_offset(int64_t offset, DType type) const;
  size_t bytes(DType type) const { return byte_offset(size_, type); }

  // At most `count` buckets that cover the buffer in order. The first is kept small, so that
  // a forward pass can start early; the others are about equal.
  std::vector<Bucket> buckets(int count) const;

 private:
  std::vector<ParamInfo> params_;
  int64_t trained_size_ = 0;
  int64_t size_ = 0;
};

// Between a parameter's slice of the flat buffer and its layout in a checkpoint.
void to_channel_first(const ParamInfo& param, std::span<const float> slice, std::span<float> out);
void to_channel_last(const ParamInfo& param, std::span<const float> tensor, std::span<float> out);

}  // namespace fastnet
