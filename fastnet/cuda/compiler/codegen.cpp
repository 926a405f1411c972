// A thread goes through its rows. For each it makes a pass over its packs for every round of sums
// across the channels, and then one that stores. The passes ask again for what they need, and the
// compiler keeps it in registers if there is room.
//
// A thread beyond the last row or column takes the last one's place and stores the same values.
// So no branch stands between the loads, and they all start at once.

#include "fastnet/cuda/compiler/codegen.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "fastnet/core/error.h"
#include "fastnet/cuda/compiler/addressing.h"
#include "fastnet/cuda/compiler/prelude.h"
#include "fastnet/cuda/compiler/tiling.h"
#include "fastnet/cuda/kernels/sizes.h"

namespace fastnet::cuda {
namespace {

using Fn = op::Expr::Fn;
using Step = FusedLoop::Step;

int64_t size_of(const op::Extents& e) { return e[0] * e[1] * e[2] * e[3]; }
const char* name_of(op::Reduce::Kind kind) { return kind == op::Reduce::Kind::sum ? "Sum" : "Max"; }

std::string literal(float x) {
  if (std::isfinite(x)) return fmt::format("{:.8e}f", x);
  return fmt::format("__uint_as_float({}u)", std::bit_cast<uint32_t>(x));
}

std::string formula(const Step& step) {
  const auto arg = [&](size_t i) { return fmt::format("v{}", step.args[i]); };
  const auto call = [&](const std::string& name) {
    return name + "(" + arg(0) + (step.args.size() > 1 ? ", " + arg(1) : "") + ")";
  };
  const auto infix = [&](const std::string& sign) { return arg(0) + " " + sign + " " + arg(1); };
  if (step.kind == Step::Kind::round) return call("rounded");
  switch (step.fn) {
    case Fn::input: break;
    case Fn::constant: return literal(static_cast<float>(step.number));
    case Fn::coordinate:
      return std::array{"n", "h", "w", "c + j"}.at(static_cast<size_t>(step.number));
    case Fn::batch_count: return "*batch_count";
    case Fn::negate: return call("-");
    case Fn::abs: return call("fabsf");
    case Fn::floor: return call("floorf");
    case Fn::exp: return call("exponential");
    case Fn::log: return call("logf");
    case Fn::log1p: return call("log1pf");
    case Fn::sqrt: return call("sqrtf");
    case Fn::rsqrt: return call("rsqrtf");
    case Fn::tanh: return call("tanhf");
    case Fn::sigmoid: return call("sigmoid");
    case Fn::erf: return call("erff");
    case Fn::add: return infix("+");
    case Fn::subtract: return infix("-");
    case Fn::multiply: return infix("*");
    case Fn::divide: return call("quotient");
    case Fn::pow: return call("powf");
    case Fn::less: return infix("<");
    case Fn::less_equal: return infix("<=");
    case Fn::equal: return infix("==");
    case Fn::where: return arg(0) + " != 0 ? " + arg(1) + " : " + arg(2);
  }
  throw Error("a loop's inputs are loaded, not applied");
}

class Writer {
 public:
  Writer(const FusedLoop& loop, const Tiling& tiling) : loop_(loop), t_(tiling) {
    for (const Step& step : loop.steps) {
      int round = 0;
      for (const int arg : step.args) round = std::max(round, rounds_[arg]);
      rounds_.push_back(round + (step.kind == Step::Kind::reduce ? 1 : 0));
    }
  }

  GeneratedKernel write(DType compute) && {
    if (t_.blocks() > INT32_MAX) throw InputError("a tensor is too large; lower --batch-size");
    GeneratedKernel kernel{.blocks = static_cast<unsigned>(t_.blocks()),
                           .threads = static_cast<unsigned>(t_.threads())};
    int64_t largest = size_of(loop_.domain);
    for (const FusedLoop::Operand& x : loop_.inputs)
      largest = std::max(largest, size_of(x.extents));
    line("constexpr bool kFast = {};\nusing Index = {};\n{}", compute == DType::bf16,
         largest <= INT32_MAX ? "unsigned" : "unsigned long long", kPrelude);
    line("extern \"C\" __global__ void __launch_bounds__({}) {}(", t_.threads(), kGeneratedName);
    for (const FusedLoop::Operand& x : loop_.inputs) {
      line("const {}* __restrict__ x{},", type_name(x.type), kernel.inputs.size());
      kernel.inputs.push_back(x.value);
    }
    for (const FusedLoop::Store& store : loop_.stores) {
      line("{}* __restrict__ y{},", type_name(store.output.type), kernel.outputs.size());
      kernel.outputs.push_back(store.output.value);
    }
    line("const int* __restrict__ batch_count) {{");
    write_body();
    line("}}");
    kernel.source = std::move(code_);
    return kernel;
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    code_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  bool per_channel(int step) const { return loop_.steps[step].extents[3] > 1; }
  static bool per_channel(const FusedLoop::Store& store) {
    return store.total || store.output.extents[3] > 1;
  }

  void write_body() {
    line("const unsigned tx = threadIdx.x % {0}, ty = threadIdx.x / {0};", t_.width);
    line("const unsigned first_pack = blockIdx.x % {} * {};", t_.across, t_.width);
    line("const Index part = blockIdx.x / {}, segment = part / {};", t_.across, t_.chunks);
    for_each_total([&](size_t s, const char* op) {
      line("Pack<float, {}> total{}[{}];", t_.pack, s, t_.packs_per_thread);
      open_packs();
      line("#pragma unroll\nfor (int j = 0; j < {}; ++j) total{}[k].at[j] = {}::start();\n}}",
           t_.pack, s, op);
    });

    open_rows();
    for (int round = 0; round <= std::ranges::max(rounds_); ++round) write_round(round);
    write_stores();
    line("}}");

    for_each_total([&](size_t s, const char* op) {
      open_packs();
      line(
          "store_totals<{}, {}, {}>(y{} + part * {}, (first_pack + k * {}) * {}, {}, "
          "total{}[k]);\n}}",
          op, t_.width, t_.height, s, loop_.domain[3], t_.width, t_.pack, loop_.domain[3], s);
    });
  }

  template <class Visit>
  void for_each_total(Visit visit) const {
    for (size_t s = 0; s < loop_.stores.size(); ++s) {
      if (loop_.stores[s].total) visit(s, name_of(*loop_.stores[s].total));
    }
  }

  void open_rows() {
    line("#pragma unroll {}\nfor (int i = 0; i < {}; ++i) {{", t_.unroll, t_.rows_per_thread);
    line("Index row = (part % {} * {} + i) * {} + ty;", t_.chunks, t_.rows_per_thread, t_.height);
    line("const bool live_row = row < {0};\nif (!live_row) row = {0} - 1;", t_.rows);
    if (std::ranges::is_sorted(t_.along)) {
      line("const Index pixel = segment * {} + row;", t_.rows);
    } else {
      code_ += "const Index pixel = 0";
      std::array<int64_t, 2> below{1, 1};  // within the segments, and within the rows
      int64_t stride = 1;
      for (int axis = 2; axis >= 0; --axis) {
        code_ += fmt::format(" + {} / {} % {} * {}", t_.along[axis] ? "row" : "segment",
                             below[t_.along[axis]], loop_.domain[axis], stride);
        below[t_.along[axis]] *= loop_.domain[axis];
        stride *= loop_.domain[axis];
      }
      line(";");
    }
    line("const Index n = pixel / {1} / {0}, h = pixel / {1} % {0}, w = pixel % {1};",
         loop_.domain[1], loop_.domain[2]);
  }

  void open_packs() {
    line("#pragma unroll {}\nfor (int k = 0; k < {}; ++k) {{",
         std::min<int64_t>(t_.packs_per_thread, 4), t_.packs_per_thread);
  }

  // The steps of one round that have a value for each row, beginning with its sums.
  void write_round(int round) {
    std::vector<int> sums;
    std::vector<int> others;
    std::vector<int> terms;
    for (int s = 0; s < std::ssize(loop_.steps); ++s) {
      if (rounds_[s] != round || per_channel(s)) continue;
      (loop_.steps[s].kind == Step::Kind::reduce ? sums : others).push_back(s);
    }
    for (const int s : sums) {
      line("float v{} = {}::start();", s, name_of(loop_.steps[s].reduction));
      terms.push_back(loop_.steps[s].args[0]);
    }
    if (!sums.empty()) open_pass(terms, "");
    for (const int s : sums) {
      line("v{0} = {1}::of(v{0}, live ? v{2} : {1}::start());", s,
           name_of(loop_.steps[s].reduction), loop_.steps[s].args[0]);
    }
    if (!sums.empty()) line("}}\n}}");
    for (const int s : sums) {
      line("v{0} = across_row<{1}, {2}>(v{0});", s, name_of(loop_.steps[s].reduction), t_.width);
    }
    for (const int s : others) {
      write_fetch(s, 1);
      write_value(s, "0");
    }
  }

  void write_stores() {
    std::vector<int> steps;
    std::string packs;
    std::string lanes;
    std::string stores;
    for (size_t s = 0; s < loop_.stores.size(); ++s) {
      const FusedLoop::Store& store = loop_.stores[s];
      const std::string place = element_at(store.output.extents, loop_.domain);
      if (!per_channel(store)) {
        line("if (tx == 0) store<1>(y{} + {}, {{v{}}});", s, place, store.step);
        continue;
      }
      steps.push_back(store.step);
      if (store.total) {
        lanes += fmt::format(
            "total{0}[k].at[j] = {1}::of(total{0}[k].at[j], live_row ? v{2} : {1}::start());\n", s,
            name_of(*store.total), store.step);
      } else {
        packs += fmt::format("Pack<float, {}> out{};\n", t_.pack, s);
        lanes += fmt::format("out{}.at[j] = v{};\n", s, store.step);
        stores += fmt::format("store(y{0} + {1}, out{0});\n", s, place);
      }
    }
    if (steps.empty()) return;
    open_pass(steps, packs);
    line("{}}}\n{}}}", lanes, stores);
  }

  // Opens a loop over the thread's packs and one over a pack's elements, and computes `wanted`.
  void open_pass(std::vector<int> wanted, const std::string& declarations) {
    std::set<int> steps;
    while (!wanted.empty()) {
      const int s = wanted.back();
      wanted.pop_back();
      if (!per_channel(s) || !steps.insert(s).second) continue;
      wanted.insert(wanted.end(), loop_.steps[s].args.begin(), loop_.steps[s].args.end());
    }
    open_packs();
    line("const unsigned pack = first_pack + k * {} + tx;", t_.width);
    line("const bool live = pack < {0};\nconst Index c = (live ? pack : {0} - 1) * {1};", t_.packs,
         t_.pack);
    for (const int s : steps) write_fetch(s, t_.pack);
    line("{}#pragma unroll\nfor (int j = 0; j < {}; ++j) {{", declarations, t_.pack);
    for (const int s : steps) write_value(s, "j");
  }

  void write_fetch(int s, int pack) {
    if (loop_.steps[s].inputs.empty()) return;
    code_ += fetch(loop_, loop_.steps[s], pack, fmt::format("in{}", s));
  }

  void write_value(int s, const char* element) {
    const Step& step = loop_.steps[s];
    line("const float v{} = {};", s,
         step.inputs.empty() ? formula(step) : fmt::format("in{}.at[{}]", s, element));
  }

  const FusedLoop& loop_;
  const Tiling& t_;
  std::vector<int> rounds_;  // by step: how many sums across the channels it must wait for in turn
  std::string code_;
};

// Where the channels make odd packs but mean nothing to the loop, any other rows will do.
FusedLoop with_whole_packs(FusedLoop loop) {
  const auto is_plain = [&](const Step& step) {
    if (step.kind == Step::Kind::load) return step.extents == loop.domain;
    return step.inputs.empty() && step.kind != Step::Kind::reduce && step.fn != Fn::coordinate;
  };
  const auto is_whole = [&](const FusedLoop::Store& store) {
    return store.output.extents == loop.domain;
  };
  const int64_t size = size_of(loop.domain);
  if (loop.domain[3] % kPack == 0 || size % kPack != 0 ||
      !std::ranges::all_of(loop.steps, is_plain) || !std::ranges::all_of(loop.stores, is_whole)) {
    return loop;
  }
  const op::Extents packed{1, 1, size / kPack, kPack};
  for (Step& step : loop.steps) {
    if (step.extents == loop.domain) step.extents = packed;
  }
  for (FusedLoop::Store& store : loop.stores) store.output.extents = packed;
  loop.domain = packed;
  return loop;
}

// Makes each chunk store totals of its own, and returns the loop that combines them.
FusedLoop split_totals(FusedLoop& loop, const Tiling& t, Program& program) {
  FusedLoop rest{.domain = {t.segments, 1, t.chunks, loop.domain[3]}};
  for (FusedLoop::Store& store : loop.stores) {
    if (!store.total) continue;
    program.tensors.push_back({t.segments, op::shape_of(rest.domain), Tensor::Element::wide});
    const FusedLoop::Operand partial{{static_cast<int>(program.tensors.size()) - 1}, rest.domain};
    const int index = static_cast<int>(rest.inputs.size());
    rest.inputs.push_back(partial);
    rest.steps.push_back({.kind = Step::Kind::load, .extents = rest.domain, .inputs = {index}});
    rest.stores.push_back({store.output, index, store.total});
    rest.stores.back().output.extents = {t.segments, 1, 1, loop.domain[3]};
    store.output = partial;
  }
  return rest;
}

}  // namespace

std::vector<GeneratedKernel> generate(Program& program, const Task& task, DType compute,
                                      int multiprocessors) {
  std::vector<GeneratedKernel> kernels;
  for (FusedLoop loop = with_whole_packs(make_fused_loop(program, task, compute));
       !loop.stores.empty();) {
    const Tiling tiling = tile(loop, multiprocessors);
    FusedLoop rest = tiling.chunks > 1 ? split_totals(loop, tiling, program) : FusedLoop{};
    kernels.push_back(Writer(loop, tiling).write(compute));
    loop = std::move(rest);
  }
  return kernels;
}

}  // namespace fastnet::cuda
