#include <algorithm>
#include <variant>

#include "fastnet/core/error.h"
#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

// A copy of a tensor in the type that a user's kernel expects.
class TypedCopy {
 public:
  explicit TypedCopy(const View& view) : view_(view) {
    if (view.element == Tensor::Element::byte) {
      convert<uint8_t>(DType::u8);
    } else if (view.element == Tensor::Element::integer) {
      convert<int32_t>(DType::i32);
    } else {
      convert<double>(DType::f64);
    }
  }

  RawTensor raw() {
    void* data = std::visit([](auto& values) -> void* { return values.data(); }, values_);
    return {data, type_, view_.rows, view_.shape};
  }

  void write_back() const {
    std::visit([&](auto& values) { std::ranges::copy(values, view_.values.begin()); }, values_);
  }

 private:
  template <class T>
  void convert(DType type) {
    type_ = type;
    values_.emplace<std::vector<T>>(view_.values.begin(), view_.values.end());
  }

  View view_;
  DType type_ = DType::f64;
  std::variant<std::vector<double>, std::vector<uint8_t>, std::vector<int32_t>> values_;
};

}  // namespace

void compute(const op::Custom& op, const Call& call) {
  if (!op.cpu) throw Error("the op \"" + op.name + "\" has no CPU kernel");
  std::vector<TypedCopy> inputs(call.in.begin(), call.in.end());
  std::vector<TypedCopy> outputs(call.out.begin(), call.out.end());
  const BatchInfo info{call.batch.key, call.count(), call.batch.mixed_in};
  KernelArgs args{.type = DType::f64, .batch = &info, .samples = call.samples.data()};
  for (TypedCopy& input : inputs) args.inputs.push_back(input.raw());
  for (TypedCopy& output : outputs) args.outputs.push_back(output.raw());
  op.cpu(args);
  for (const TypedCopy& output : outputs) output.write_back();
}

}  // namespace fastnet::ref
