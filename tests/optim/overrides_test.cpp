// --set, --optimizer and --lr, and which tensors get Muon.

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/dist/shard.h"
#include "tests/support/catch.h"
#include "tests/support/networks.h"

namespace fastnet::test {
namespace {

using Kind = Method::Kind;

const std::string kLayers =
    "[DEFAULT] epsW=linear[base=0.1;tgtFactor=10] epsB=0.2 momW=0.9 momB=0.9 wc=0.001 "
    "[frozen] type=conv numFilter=4 filterSize=1 epsW=0 "
    "[block.1] type=fc outputSize=600 epsW=0.05 [block.2] type=fc outputSize=8 "
    "[head] type=fc outputSize=3 [softmax] type=softmax";

Network with(const parser::Overrides& overrides) {
  NetworkSource source = network_of(kLayers).source();
  source.overrides = overrides;
  return {source, kSmall};
}

Learning learning(const Network& network, const std::string& name) {
  return param_of(network, name).learning;
}

TEST_CASE("--set changes a variable that blocks read") {
  NetworkSource source{.layers = {"net.cfg", R"([DEFAULT]
depth=1
width=4
[block dense]
[.fc]
type=fc
outputSize=%(width)s
[layer%(i)s]
type=dense
repeat=%(depth)s
[head]
type=fc
outputSize=3
[softmax]
type=softmax
)"}};
  source.overrides.keys = {"width=5", "depth=2"};
  CHECK(param_of(Network(source, kSmall), "layer1.fc.weight").dims == std::vector<int64_t>{5, 5});
}

TEST_CASE("--set overrides a key everywhere, or in the layers that match, and the last one wins") {
  const Network network = with({{"WC=0.5", "block.*.wc=0.25", "block.2.outputSize=5"}});
  CHECK(learning(network, "head.weight").decay == 0.5F);
  CHECK(learning(network, "block.1.weight").decay == 0.25F);
  CHECK(layer_of(network, "block.2").shape.channels == 5);
  CHECK(network.warnings().empty());
}

TEST_CASE("a --set that does nothing is an error") {
  const auto error = [](const std::string& text) {
    try {
      with({{text}});
    } catch (const InputError& refusal) {
      return std::string(refusal.what());
    }
    return std::string();
  };
  CHECK_THAT(error("wc"), ContainsSubstring("KEY=VALUE"));
  CHECK_THAT(error("outputSiz=3"), ContainsSubstring(R"(did you mean "outputSize"?)"));
  CHECK_THAT(error("haed.wc=0"), ContainsSubstring(R"(did you mean "head"?)"));
  CHECK_THAT(error("softmax.wc=0"), ContainsSubstring("no such layer takes"));
  CHECK_THAT(error("wc=-1"), ContainsSubstring("--set wc=-1: layer"));
}

TEST_CASE("--lr sets the largest epsW, and keeps ratios, schedules and frozen tensors") {
  const Network network = with({.learning_rate = 0.4});
  CHECK(learning(network, "head.weight").rate.base == 0.4);
  CHECK(learning(network, "head.weight").rate.factor == 10);
  CHECK(learning(network, "block.1.weight").rate.base == Approx(0.2));
  CHECK(learning(network, "head.bias").rate.base == Approx(0.8));
  CHECK(param_of(network, "frozen.weight").frozen);
}

TEST_CASE("--optimizer picks a learning rate, unless one is given or the kind is the same") {
  const auto rate = [](const parser::Overrides& overrides) {
    return learning(with(overrides), "block.2.weight").rate.base;
  };
  CHECK(rate({.optimizer = "adamw"}) == 0.001);
  CHECK(rate({.optimizer = "muon"}) == 0.02);
  CHECK(rate({.optimizer = "nesterov"}) == 0.1);
  CHECK(rate({{"epsW=0.3"}, "adamw"}) == 0.3);
  CHECK(rate({{}, "muon", 0.3}) == 0.3);
}

TEST_CASE("Muon takes the hidden matrices, and other optimizers the rest") {
  const auto kinds = [](const std::vector<std::string>& keys) {
    const Network network = with({keys, "muon"});
    std::vector<Kind> found;
    for (const char* name : {"block.1.weight", "block.1.bias", "head.weight"}) {
      found.push_back(learning(network, name).method.kind);
    }
    return found;
  };
  CHECK(kinds({}) == std::vector{Kind::muon, Kind::adamw, Kind::adamw});
  CHECK(kinds({"biasOptimizer=adamw", "head.optimizer=adamw"}) ==
        std::vector{Kind::muon, Kind::adamw, Kind::adamw});
  CHECK(kinds({"biasOptimizer=sgd", "head.epsW=0.1"}) ==
        std::vector{Kind::muon, Kind::sgd, Kind::nesterov});
  CHECK(learning(with({{"optimizer=muon"}}), "head.weight").method.kind == Kind::nesterov);
  const Network converted = with({{}, "muon", 0.08});
  CHECK(learning(converted, "head.bias").rate.base == 0.01);
  CHECK(learning(converted, "head.weight").rate.factor == 10);
  CHECK(param_of(converted, "frozen.weight").frozen);
  CHECK(kinds({"head.optimizer=muon"})[2] == Kind::muon);
}

TEST_CASE("the AdamW beside Muon follows its layer's keys") {
  const Network network = with({{"beta2=0.95", "head.adamEpsilon=0.001"}, "muon"});
  CHECK(learning(network, "head.weight").method == Method{Kind::adamw, 0.95F, 0.001F});
  CHECK(learning(network, "block.1.bias").method == Method{Kind::adamw, 0.95F, 1e-8F});
}

TEST_CASE("no shard cuts one of Muon's blocks") {
  const Network network = with({.optimizer = "muon"});
  for (const int masters : {2, 3, 5}) {
    int64_t size = 0;
    for (const dist::Shard& shard : dist::make_shards(network.params(), masters)) {
      for (size_t i = 0; i < shard.slices.size(); ++i) {
        CHECK(shard.slices[i].first_row % shard.params.params()[i].block_rows() == 0);
        if (shard.params.params()[i].name == "block.1.weight")
          size += shard.params.params()[i].rows;
      }
    }
    CHECK(size == 600);
  }
}

}  // namespace
}  // namespace fastnet::test
