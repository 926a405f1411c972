#include "fastnet/cuda/compiler/concat_gradient.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "fastnet/cuda/kernels/sizes.h"

namespace fastnet::cuda {
namespace {

// One norm's share in a piece's gradient.
struct Slice {
  size_t copy = 0;  // the op that takes it from dx
  Value piece;
  int offset = 0;
  Value g;
  Value lines;
};

class Deferral {
 public:
  explicit Deferral(Program& program) : program_(program), ops_(program.ops) {
    for (size_t i = 0; i < ops_.size(); ++i) {
      for (const Value x : ops_[i].inputs) readers_[x.id].push_back(i);
      if (ops_[i].is<op::Concat>()) pieces_[ops_[i].outputs[0].id] = ops_[i].inputs;
    }
  }

  void run() {
    for (Op& op : ops_) {
      if (op.is<op::BatchNormGrad>()) defer(op);
    }
    for (const auto& [key, slices] : groups_) {
      for (size_t first = 0; first < slices.size(); first += kMostPieces) {
        const size_t end = std::min<size_t>(first + kMostPieces, slices.size());
        join({&slices[first], slices.data() + end});
      }
    }
    std::erase_if(ops_, [](const Op& op) { return op.outputs.empty(); });
  }

 private:
  // Empty unless the op takes exactly one piece of the concatenation x.
  std::optional<Slice> as_slice(size_t index, Value x) {
    const auto* copy = ops_[index].as<op::Copy>();
    const Shape whole = program_[x].shape;
    int offset = 0;
    for (const Value piece : pieces_[x.id]) {
      const Shape shape = program_[piece].shape;
      const op::Copy expected{{shape.positions(), shape.channels},
                              {offset, {whole.channels, 1}},
                              {0, {shape.channels, 1}}};
      if (shape.channels % kPack != 0 || program_[piece].element != Tensor::Element::real) break;
      if (copy != nullptr && *copy == expected && program_[ops_[index].outputs[0]].shape == shape) {
        return Slice{index, piece, offset};
      }
      offset += shape.channels;
    }
    return std::nullopt;
  }

  void defer(Op& grad) {
    const Value x = grad.inputs[1];
    const Value dx = grad.outputs[0];
    const Shape row{program_[x].shape.channels};
    std::vector<Slice> slices;
    for (const size_t reader : readers_[dx.id]) {
      const std::optional<Slice> slice = as_slice(reader, x);
      if (!slice) return;
      slices.push_back(*slice);
    }
    if (slices.empty() || row.channels % kPack != 0 || program_.is_result(dx)) return;

    program_.tensors.push_back({3, row, Tensor::Element::wide});
    grad.outputs.push_back({static_cast<int>(program_.tensors.size()) - 1});
    for (Slice& slice : slices) {
      slice.g = grad.inputs[0];
      slice.lines = grad.outputs.back();
      groups_[{sum_after(slice).value_or(slice.copy), slice.piece.id}].push_back(slice);
    }
  }

  // The plain sum that is all that needs the slice.
  std::optional<size_t> sum_after(const Slice& slice) {
    const Value term = ops_[slice.copy].outputs[0];
    const std::vector<size_t>& readers = readers_[term.id];
    if (readers.size() != 1 || program_.is_result(term)) return std::nullopt;
    const auto* sum = ops_[readers[0]].as<op::Sum>();
    const auto is_one = [](float coefficient) { return coefficient == 1; };
    if (sum == nullptr || !std::ranges::all_of(sum->coefficients, is_one)) return std::nullopt;
    return readers[0];
  }

  // The last slice's op does the work of all. An op without outputs is one to drop.
  void join(const std::vector<Slice>& slices) {
    const Slice last = std::ranges::max(slices, {}, &Slice::copy);
    const std::optional<size_t> sum = sum_after(last);
    Op& joint = ops_[last.copy];
    joint.inputs = {last.piece};
    std::vector<int> offsets;
    for (const Slice& slice : slices) {
      joint.inputs.insert(joint.inputs.end(), {slice.g, slice.lines});
      offsets.push_back(slice.offset);
      if (slice.copy == last.copy) continue;
      std::erase(ops_[*sum].inputs, ops_[slice.copy].outputs[0]);
      ops_[slice.copy].outputs.clear();
    }
    joint.kind = op::Custom{.name = "concat_grad", .cuda = concat_gradient_kernel(offsets)};
    if (!sum) return;

    Op& rest = ops_[*sum];
    rest.kind = op::Sum{std::vector<float>(rest.inputs.size(), 1)};
    if (rest.inputs.size() == 1) joint.outputs = std::exchange(rest.outputs, {});
  }

  Program& program_;
  std::vector<Op>& ops_;
  std::map<int, std::vector<size_t>> readers_;
  std::map<int, std::vector<Value>> pieces_;                     // of each concatenation
  std::map<std::pair<size_t, int>, std::vector<Slice>> groups_;  // by sum and piece
};

}  // namespace

void defer_concat_gradients(Program& program) { Deferral(program).run(); }

}  // namespace fastnet::cuda
