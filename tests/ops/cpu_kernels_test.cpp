// Shapes that take the CPU's own convolutions through each of their paths. A GPU gains nothing
// from them, and would spend a second planning each.

#include <cstdlib>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/simd.h"
#include "tests/ops/compare.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

void check_winograd(const std::string& name, const Chain& chain) {
  const Program program = chain.program(Mode::test);
  const Op& conv = *std::ranges::find_if(program.ops, &Op::is<op::Conv>);
  INFO(name);
  CHECK(cpu::suits_winograd(
      {.x = conv.inputs[0], .y = conv.outputs[0], .conv = *conv.as<op::Conv>()}, program));
  for_each_target(cpu_targets(), [&](const Target& target) { check(target, name, chain); });
}

}  // namespace

TEST_CASE("Winograd's convolutions match the reference", "[vectors]") {
  check_winograd("3x3", Chain({16, 11, 14}).shift().conv(48, square(3, 1, 1)).batch(4));
  check_winograd("5x5", Chain({32, 7, 10}).shift().conv(16, square(5, 1, 2)).batch(4));
  check_winograd("no padding", Chain({16, 12, 15}).shift().conv(16, square(5)).batch(3));
  check_winograd("wide padding", Chain({16, 8, 7}).shift().conv(16, square(3, 1, 4)).batch(3));
  const Window lopsided{.size = {3, 3}, .padding = {0, 2}};
  check_winograd("forced size", Chain({16, 10, 16}).shift().conv(16, {lopsided}, {12, 12}));
  check_winograd("groups", Chain({32, 8, 8}).shift().conv(64, {square(5, 1, 2), 2}).batch(3));
  check_winograd("several blocks", Chain({16, 20, 20}).shift().conv(16, square(3, 1, 1)).batch(4));
}

TEST_CASE("Winograd's convolutions match the reference when the filters outgrow the cache") {
  check_winograd("3x3", Chain({48, 8, 8}).shift().conv(112, square(3, 1, 1)).batch(6));
  check_winograd("5x5", Chain({32, 8, 7}).shift().conv(96, square(5, 1, 2)).batch(3));
}

TEST_CASE("Winograd's convolutions match oneDNN's at sizes too large for the reference") {
  const Chain chain = Chain({96, 27, 27}).shift().conv(128, square(5, 1, 2)).batch(11);
  const Program program = chain.program(Mode::train);
  const HostBatch batch = chain.make_batch(11, 1);
  const Target target = cpu_targets().back();
  CompileOptions options{.normalization = chain.normalization()};
  const StepResult fast = Runner(target, program, chain.weights(), options).step(batch);
  options.passes.winograd = false;
  const StepResult direct = Runner(target, program, chain.weights(), options).step(batch);
  CHECK((fast.outputs != direct.outputs));
  CHECK(relative_error(fast.outputs[0], direct.outputs[0]) < 2e-5);
  for (const ParamInfo& param : program.params.params()) {
    CHECK(relative_error(std::span(fast.gradient).subspan(param.offset, param.size()),
                         std::span(direct.gradient).subspan(param.offset, param.size())) < 2e-5);
  }
}

TEST_CASE("The CPU's narrow convolutions and dense layers match the reference", "[vectors]") {
  for_each_target(cpu_targets(), [](const Target& target) {
    const Window oblong{.size = {4, 3}, .stride = {3, 2}, .padding = {1, 5}};
    check(target, "oblong", Chain({2, 13, 9}).conv(112, oblong).bias().relu().batch(2));
    check(target, "stopping short", Chain({15, 9, 12}).shift().conv(16, {square(2, 2)}, {3, 4}));
    check(target, "several bands", Chain({1, 17, 40}).conv(32, square(3)).batch(2));
    check(target, "two in a row", Chain({3, 6, 6}).conv(8, square(1)).relu().conv(16, square(3)));
    check(target, "dense in several blocks", Chain({4100}).dense(150).batch(2));
  });
}

TEST_CASE("The kernels for narrower vectors match the reference") {
  for (const auto& [isa, lanes] : {std::pair{"AVX2", "8"}, std::pair{"SSE41", "4"}}) {
    const std::string command = std::string("ONEDNN_MAX_CPU_ISA=") + isa + " MOST_LANES=" + lanes +
                                " '" + bin_dir() + "/test_ops' '[lanes],[vectors],~[gpu][pool]," +
                                "~[gpu][pointwise],~[gpu][network],~[gpu][update]'";
    CHECK(std::system(command.c_str()) == 0);
  }
}

TEST_CASE("The test above runs the kernels that it means to", "[.lanes]") {
  const char* most = std::getenv("MOST_LANES");
  CHECK(cpu::native_lanes() <= (most != nullptr ? std::stoi(most) : cpu::kLanes));
}
