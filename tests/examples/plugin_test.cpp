#include "fastnet/net/plugin.h"

#include <cmath>

#include "fastnet/commands/gradient_check.h"
#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "fastnet/net/registry.h"
#include "fastnet/ref/executor.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/networks.h"
#include "tests/support/paths.h"
#include "tests/support/temp_dir.h"

namespace fastnet::test {
namespace {

std::string library(const std::string& name) { return bin_dir() + "/../lib/lib" + name + ".so"; }

void load_all() {
  for (const char* name : {"layer_norm", "swish", "pixel_shuffle", "focal_loss", "trial_layers"})
    load_plugin(library(name));
}

// The section, as layer "x", after a conv "c" of 8x4x4.
std::string around(const std::string& keys) {
  load_all();
  return kHead + "[c] type=conv inputs=image channels=4 filters=8 filterSize=3 initW=0.002 [x] " +
         keys + kTail;
}

std::string faults(const std::string& cfg, const Target& target, const std::string& layer = "x") {
  const Network network = network_of(cfg);
  const auto position = static_cast<size_t>(&layer_of(network, layer) - network.layers().data());
  std::string found;
  for (const TensorCheck& check :
       check_layer(network, position, *target.backend, {target.precision}, 1)) {
    found += check.fault;
  }
  return found;
}

const std::string kFocal = " [focal] type=cost.focal inputs=labels,probs coeff=1 gamma=";

BACKEND_TEST(plugin_gradients, "the examples and each part of the layer API pass the check") {
  if (target.precision == Precision::tf32) return;
  for (const char* keys : {"type=layer_norm", "type=swish beta=1.5", "type=pixel_shuffle factor=2",
                           "type=trial.square", "type=trial.leaky leak=0.3",
                           "type=trial.product inputs=c,c", "type=trial.centre"}) {
    INFO(keys);
    CHECK_THAT(faults(around(keys), target), Catch::Matchers::Equals(""));
  }
  CHECK_THAT(faults(around("type=swish") + kFocal + "2", target, "focal"),
             Catch::Matchers::Equals(""));
}

TEST_CASE("the check names the tensor whose gradient is wrong") {
  const Target cpu = cpu_targets().at(0);
  CHECK(faults(around("type=trial.square fault=input"), cpu) ==
        "the gradient of input c is wrong: it disagrees with finite differences");
  CHECK(faults(around("type=trial.square fault=param"), cpu) ==
        "the gradient of x.gain is wrong: it disagrees with finite differences");
  CHECK(faults(around("type=trial.square fault=device"), cpu) ==
        "the gradient of x.gain on the device differs from the reference's");
}

TEST_CASE("the examples compute their formulas") {
  const Network network =
      network_of(around("type=swish beta=1.5 [y] type=pixel_shuffle factor=2") + kFocal + "2");
  const Program program = network.program(Mode::test, 1, {}, {"c", "x", "y"});
  const std::vector<float> weights = network.initial_weights(1);
  const HostBatch batch = random_batch(kSmall.input, 1, 3, 1);
  const ref::Step step =
      ref::run(program, std::vector<double>(weights.begin(), weights.end()), batch.view());
  const auto at = [&](int output, int c, int i, int j) {
    const Value y = program.outputs[output];
    return step[y][program[y].shape.index(c, i, j)];
  };
  const double x = at(1, 6, 1, 2);
  CHECK(at(2, 6, 1, 2) == Approx(x / (1 + std::exp(-1.5 * x))));
  CHECK(at(3, 1, 3, 4) == at(2, 6, 1, 2));
  const double p = at(0, batch.samples[0].label, 0, 0);
  CHECK(step.report.scores[1].loss == Approx(-(1 - p) * (1 - p) * std::log(p)));
  CHECK(step.report.scores[1].errors == step.report.scores[0].errors);
}

TEST_CASE("a plug-in's keys and parameters are treated like any others") {
  const Network network =
      network_of(around("type=swish [s] type=trial.centre"), kSmall, "[x] epsW=0.5");
  CHECK(param_of(network, "x.beta").dims == std::vector<int64_t>{8});
  CHECK(param_of(network, "x.beta").learning.rate.base == 0.5);
  CHECK(param_of(network, "s.mean").is_state);
  CHECK(errors_of(around("type=swish bta=1")) ==
        R"(net.cfg:22: layer "x" has no option "bta"; did you mean "beta"?)");
  CHECK_THAT(errors_of(around("type=pixel_shuffle factor=3")),
             ContainsSubstring("net.cfg:22: layer \"x\": the square of factor"));
}

TEST_CASE("a layer's own faults are named") {
  CHECK_THROWS_WITH(
      network_of(around("type=trial.wrong_shape")).program(Mode::test, 1),
      ContainsSubstring("layer \"x\": its forward() gives 8x4x4, but its shape() says 10x1x1"));
  CHECK_THROWS_WITH(network_of(around("type=trial.no_backward")).program(Mode::train, 1),
                    ContainsSubstring("give the layer a backward()"));
  const Network before_weights = network_of(kHead + "[x] type=trial.no_backward" + kTail);
  CHECK_THAT(check_gradients(before_weights, *cpu_targets().at(0).backend, {}, 1).at(0).fault,
             Catch::Matchers::Equals(""));
}

TEST_CASE("a library that cannot serve is refused, and says why") {
  const TempDir dir;
  const std::string swish = read_file(library("swish"), 1 << 30);
  const auto [path, message] = GENERATE(table<std::string, std::string>({
      {"missing.so", "no such plug-in"},
      {"text.so", "cannot be loaded"},
      {"short.so", "cut short"},
      {library("no_layers"), "registers no layer"},
      {library("other_version"), "built for layer API version 999, but this is version 2"},
      {library("taken_name"), "\"conv\", which exists"},
  }));
  dir.write("text.so", "not a library");
  dir.write("short.so", swish.substr(0, swish.size() / 2));
  const std::string whole = path.starts_with('/') ? path : dir / path;
  CHECK_THROWS_AS(load_plugin(whole), InputError);
  CHECK_THROWS_WITH(load_plugin(whole), ContainsSubstring(message));
  CHECK(errors_of(around("type=swish")).empty());
}

TEST_CASE("a plug-in's type wins over a built-in that is newer than the first release") {
  const LayerType* built_in = find_layer_type("layernorm");
  REQUIRE(built_in != nullptr);
  load_plugin(library("newer_name"));
  CHECK(find_layer_type("layernorm") != built_in);
  CHECK(layer_of(network_of(around("type=layernorm")), "x").parameters == 0);
  CHECK(std::ranges::count(layer_type_names(), "layernorm") == 1);
}

TEST_CASE("a fingerprint follows a library's bytes, not its path") {
  const TempDir dir;
  const Plugin swish = load_plugin(library("swish"));
  CHECK(swish.layer_types == std::vector<std::string>{"swish"});
  CHECK(load_plugin(dir.write("copy.so", read_file(swish.path, 1 << 30))).fingerprint ==
        swish.fingerprint);
  CHECK(load_plugin(library("focal_loss")).fingerprint != swish.fingerprint);
}

}  // namespace
}  // namespace fastnet::test
