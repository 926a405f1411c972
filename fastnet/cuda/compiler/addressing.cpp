#include "fastnet/cuda/compiler/addressing.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace fastnet::cuda {
namespace {

// Whether each pack of the output is one aligned pack of the input.
bool keeps_packs(const op::Copy& copy, int64_t example_size, int pack) {
  const auto aligned = [pack](int64_t count) { return count % pack == 0; };
  const auto suits = [&](const op::View& view) {
    return view.strides.back() == 1 && aligned(view.offset) &&
           std::all_of(view.strides.begin(), view.strides.end() - 1, aligned);
  };
  return aligned(example_size) && aligned(copy.sizes.back()) && suits(copy.from) && suits(copy.to);
}

// Inverts the output's view, from its largest stride down. Where that stride is 0, it sums.
std::string fetch_copy(const FusedLoop& loop, const FusedLoop::Step& step, int pack,
                       const std::string& name) {
  const op::Copy& copy = step.copy;
  const FusedLoop::Operand& x = loop.inputs[step.inputs[0]];
  const int run = keeps_packs(copy, x.example_size(), pack) ? pack : 1;
  const int64_t size = step.extents[1] * step.extents[2] * step.extents[3];
  std::vector<size_t> order(copy.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t d) { return copy.to.strides[d]; });

  std::string code = fmt::format(
      "Pack<float, {0}> {1} = {{}};\n"
      "#pragma unroll\n"
      "for (int j = 0; j < {0}; j += {2}) {{\n"
      "Index rest = pixel % {3} * {4} + {5} + j;\n"
      "bool inside = rest >= {6};\n"
      "rest -= {6};\n"
      "Index from = n * {7} + {8};\n",
      pack, name, run, step.extents[1] * step.extents[2], step.extents[3],
      step.extents[3] > 1 ? "c" : "0", copy.to.offset, x.example_size(), copy.from.offset);
  std::string repeats;
  std::string from = "from";
  int64_t covered = 1;
  for (const size_t d : order) {
    if (copy.to.strides[d] == 0) {
      repeats += fmt::format("for (Index r{0} = 0; r{0} < {1}; ++r{0}) ", d, copy.sizes[d]);
      from += fmt::format(" + r{} * {}", d, copy.from.strides[d]);
      continue;
    }
    covered *= copy.sizes[d];
    code +=
        fmt::format("inside = inside && rest / {0} < {1}; from += rest / {0} * {2}; rest %= {0};\n",
                    copy.to.strides[d], copy.sizes[d], copy.from.strides[d]);
  }
  return code + fmt::format(
                    "if ({0}) {1}{{\n"
                    "const auto part = load<{2}>(x{3} + ({4}));\n"
                    "#pragma unroll\n"
                    "for (int e = 0; e < {2}; ++e) {5}.at[j + e] {6} part.at[e];\n"
                    "}}\n}}\n",
                    covered == size ? "true" : "inside && rest == 0", repeats, run, step.inputs[0],
                    from, name, repeats.empty() ? "=" : "+=");
}

// A thread keeps its columns from row to row, so it chooses its input once.
std::string fetch_concat(const FusedLoop& loop, const FusedLoop::Step& step, int pack,
                         const std::string& name) {
  std::string code = fmt::format("const {}* {}_x;\nIndex {}_pitch;\n",
                                 type_name(loop.inputs[step.inputs[0]].type), name, name);
  const char* column = step.extents[3] > 1 ? "c" : "0";
  int64_t first = 0;
  for (const int input : step.inputs) {
    const int64_t channels = loop.inputs[input].extents[3];
    if (first > 0) code += fmt::format("if (c >= {}) ", first);
    code += fmt::format("{0}_x = x{1} + ({2} - {3}), {0}_pitch = {4};\n", name, input, column,
                        first, channels);
    first += channels;
  }
  return code + fmt::format("const auto {0} = load<{1}>({0}_x + pixel * {0}_pitch);\n", name, pack);
}

}  // namespace

const char* type_name(DType type) { return type == DType::bf16 ? "bf16" : "float"; }

std::string element_at(const op::Extents& extents, const op::Extents& domain) {
  std::string place = "pixel";
  if (!std::equal(extents.begin(), extents.end() - 1, domain.begin())) {
    place = fmt::format("(({} * {} + {}) * {} + {})", extents[0] > 1 ? "n" : "0", extents[1],
                        extents[1] > 1 ? "h" : "0", extents[2], extents[2] > 1 ? "w" : "0");
  }
  return extents[3] > 1 ? fmt::format("({} * {} + c)", place, extents[3]) : place;
}

std::string fetch(const FusedLoop& loop, const FusedLoop::Step& step, int pack,
                  const std::string& name) {
  if (step.kind == FusedLoop::Step::Kind::copy) return fetch_copy(loop, step, pack, name);
  if (step.kind == FusedLoop::Step::Kind::concat) return fetch_concat(loop, step, pack, name);
  return fmt::format("const auto {} = load<{}>(x{} + {});\n", name, pack, step.inputs[0],
                     element_at(step.extents, loop.domain));
}

}  // namespace fastnet::cuda
