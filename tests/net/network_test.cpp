#include <cmath>
#include <numeric>

#include "fastnet/core/error.h"
#include "fastnet/net/drawing.h"
#include "tests/support/catch.h"
#include "tests/support/networks.h"
#include "tests/support/paths.h"

namespace fastnet::test {
namespace {

const std::string kConv = "[c] type=conv inputs=image channels=4 filters=2 filterSize=3 initW=0.1 ";
const std::string kPool = "[p] type=pool inputs=image channels=4 pool=max sizeX=2 stride=2 ";
const std::string kChain = "[c] type=conv numFilter=2 filterSize=3 [f] type=fc outputSize=3 ";

TEST_CASE("each mistake gets one message, with its place, cause and fix") {
  const auto [cfg, message] = GENERATE(table<std::string, std::string>({
      {kConv + "strde=2", R"(net.cfg:20: layer "c" has no option "strde"; did you mean "stride"?)"},
      {kConv + "epsw_=2", R"(did you mean "epsW"?)"},
      {kConv + "stride=3.0", "net.cfg:20: layer \"c\": stride must be a whole number from 1"},
      {kConv + "stride=0", "stride must be"},
      {kConv + "stride=1,2", "stride has 2 values"},
      {kConv + "initB=0.1x", R"(initB must be a number, not "0.1x")"},
      {kConv + "initB=1e39", "initB must be a number"},
      {kConv + "sharedBiases=maybe", "sharedBiases must be true or false"},
      {kConv + "groups=3", "groups (3) must divide channels (4)"},
      {kConv + "modulesX=2", "cover 4 of 6 pixels"},
      {kConv + "randSparse=1", "randSparse needs groups above 1"},
      {kConv + "groups=2 randSparse=1 filterChannels=3", "filterChannels (3) must divide"},
      {kConv + "groups=2 randSparse=1 gpu=0", "cuda-convnet2 ignored randSparse"},
      {kConv + "neuron=nrelu", R"(there is no neuron "nrelu"; did you mean "relu"?)"},
      {kConv + "neuron=tanh[1]", "write the neuron as tanh[a,b]"},
      {kConv + "epsW=sine[base=1]", "sine[base=1]"},
      {kConv + "optimizer=adam", R"(did you mean "adamw"?)"},
      {kConv + "round=floor", "one of up, down"},
      {kPool + "start=1 padding=1", "either start or padding"},
      {"[d] type=data dataIdx=0 mean=1,2", "mean has 2 values, but the input is 4x6x6"},
      {"[d] type=data dataIdx=0 std=0", "std must be above 0"},
      {kConv + "epsW=exp[tgtFactor=2;base=1]", "write epsW as exp[base=B;tgtFactor=T]"},
      {kConv + "epsW=-1", "epsW must be a number of at least 0"},
      {kConv + "wball=1 wcNormMax=2", "keep one"},
      {kConv + "gpu=0,x", "gpu must be a whole number"},
      {kConv + "gpu=1,1", "distinct"},
      {kConv + "dropout=2", "dropout must be a number from 0"},
      {kConv + "weightSource=top", "which no earlier layer has"},
      {kConv + "[f] type=fc outputs=2 weightSource=c", "names a conv layer"},
      {"[e] type=fc outputs=2 [f] type=fc outputs=2 weightSource=e", "needs weights of 2x2"},
      {"[c] type=conv channels=4 filterSize=3",
       "net.cfg:13: layer \"c\" needs a value for filters, initW"},
      {"[c] type=conv channels=4 filtres=2 filterSize=3 initW=1", R"(did you mean "filters"?)"},
      {"[c] type=conv channels=3 filters=2 filterSize=3 initW=1",
       "no square image with channels=3"},
      {"[c] type=conv channels=4 filters=2 filterSize=9 initW=1",
       "too large for its input of 4x6x6"},
      {kPool + "outputsX=4", "a window would be empty"},
      {kPool + "start=-2", "a window would be empty"},
      {"[p] type=pool channels=4 pool=mean sizeX=2 stride=2", "one of max, avg, maxabs"},
      {kConv + "[s] type=eltsum inputs=c,image", "equal lengths"},
      {kConv + "[m] type=multiply inputs=c,image", "equal lengths along each axis"},
      {kConv + "stride=2x0", "a height and a width such as 1x7, not \"2x0\""},
      {kConv + "weightName=top.bias", "already a parameter named \"top.bias\""},
      {kConv + "neuron=prelu", "a layer of its own"},
      {"[t] type=convtranspose filters=1 filterSize=2 outputPadding=1 initW=1", "below the stride"},
      {"[g] type=groupnorm groups=3", "groups (3) must divide channels (4)"},
      {"[s] type=se squeeze=2 gate=sigmod", R"(did you mean "sigmoid"?)"},
      {"[s] type=slice start=3 end=-1", "leave nothing of its input of 4x6x6"},
      {"[s] type=split parts=3 part=2", "leave none for part 2"},
      {"[r] type=reshape shape=4x6x5", "has 144 elements, but 4x6x5 has 120"},
      {"[u] type=upsample", "give either scale or size"},
      {"[p] type=pad top=-3 bottom=-3", "which is empty"},
      {"[m] type=eltmax", "are 2 or more, but it has 1"},
      {"[s] type=softmax inputs=image,image", "are 1, but it has 2"},
      {"[d] type=data dataIdx=3", "dataIdx must be"},
      {"[d] type=data dataIdx=0 end=145", "at most the length (144)"},
      {"[d] type=dropout keep=0", "keep must be above 0"},
      {"[b] type=blur stdev=1", "rare layers"},
      {"[b] type=sum", "there is no layer type \"sum\""},
      {"[b] type=Conv", R"(did you mean "conv"?)"},
      {"[b] type=swish beta=1", "--plugin"},
      {"[f] type=fc outputs=268435456", "limit of 2147483647 elements"},
      {"[c] type=conv channels=4 filters=99999999 filterSize=1 initW=1",
       "limit of 268435456 elements"},
  }));
  const std::string errors = errors_of(kHead + cfg + kTail);
  CAPTURE(cfg);
  CHECK_THAT(errors, ContainsSubstring(message));
  CHECK_THAT(errors, !ContainsSubstring("\n"));
}

TEST_CASE("costs check what they are given") {
  const std::string start = kHead + "[f] type=fc outputs=3 [p] type=softmax [l] type=cost.logreg ";
  CHECK_THAT(errors_of(start + "inputs=labels,f coeff=1"), ContainsSubstring("must be a softmax"));
  CHECK_THAT(errors_of(start + "inputs=image,p coeff=1"), ContainsSubstring("must be the labels"));
  CHECK_THAT(errors_of(start + "inputs=labels,p"), ContainsSubstring("coeff; set it here, or"));
  CHECK_THAT(errors_of(start + "inputs=labels,p coeff=1 topk=4"),
             ContainsSubstring("at most the 3"));
  CHECK_THAT(errors_of(start + "inputs=labels,p coeff=1 children=f"),
             ContainsSubstring("the child"));
  CHECK_THAT(errors_of(kHead + kTail, {{4, 6, 6}, 5}),
             ContainsSubstring("3 outputs, but there are 5"));
  CHECK_THAT(errors_of(kHead + kTail, {{4, 6, 6}, 0}), ContainsSubstring("needs labels"));
  std::string many = kHead;
  for (int i = 0; i <= kMaxCosts; ++i)
    many += " [c" + std::to_string(i) + "] type=cost.sum2 inputs=image coeff=1";
  CHECK_THAT(errors_of(many), ContainsSubstring("limit of 16"));
}

TEST_CASE("all mistakes come in one go, in both files") {
  const std::string errors = errors_of(
      kHead + "[a] type=cnv [b] type=pool channels=7 pool=max sizeX=x stride=1 oops" + kTail,
      kSmall, "[top] momW=2 epsBB=1");
  for (const char* place :
       {"net.cfg:14:", "net.cfg:19:", "net.cfg:21:", "params.cfg:2:", "params.cfg:3:"}) {
    CHECK_THAT(errors, ContainsSubstring(place));
  }
  CHECK(std::ranges::count(errors, '\n') == 4);
}

TEST_CASE("a misspelling of any key is an error that suggests it") {
  const std::string start = kHead + kConv;
  const Network network = network_of(start + kTail);
  for (const std::string& key : layer_of(network, "c").keys) {
    CHECK_THAT(errors_of(start + key + "_=1" + kTail), ContainsSubstring("mean \"" + key + "\"?"));
  }
  CHECK_THAT(errors_of("[DEFAULT] strde=2 " + kChain),
             ContainsSubstring("did you mean \"stride\""));
}

TEST_CASE("what has no effect draws a warning, which --strict makes an error") {
  const auto [cfg, params, message] = GENERATE(table<std::string, std::string, std::string>({
      {kHead + kConv + "actWidth=1" + kTail, "",
       R"(net.cfg:20: layer "c" has no option "actWidth")"},
      {kHead + kConv + kPool + kTail, "", R"(net.cfg:13: layer "c" feeds no cost)"},
      {kHead + kConv + kTail, "[gone] wc=0", R"(params.cfg:1: section "gone" matches no layer)"},
      {kHead + kConv + kTail, "[c] stride=2", "stride has no effect in a layer-params file"},
      {kHead + kTail, "[DEFAULT] pow=2", R"(no layer uses the default "pow")"},
      {kHead + kConv + "bias=0 epsB=1" + kTail, "", R"(no option "epsB", so it has no effect)"},
      {kChain, "", "there is no cost layer"},
      {kChain + "groups=2 [s] type=softmax", "", R"(no option "groups")"},
      {"[c] type=conv numFilter=3 filterSize=6 numColor=3 [s] type=softmax", "", "has 4 channels"},
      {kChain + "[n] type=cmrnorm size=1 scale=1 pow=1 minDiv=1 [s] type=softmax", "",
       "minDiv has no effect"},
  }));
  CAPTURE(cfg);
  const Network network = network_of(cfg, kSmall, params);
  CHECK(network.warnings().size() == 1);
  CHECK_THAT(warnings_of(network), ContainsSubstring(message));
  CHECK_THAT(errors_of(cfg, {kSmall.input, 3, true}, params), ContainsSubstring(message));
}

TEST_CASE("placement is noted once, and is no fault") {
  const Network network =
      network_of(kHead + kConv + "gpu=0,1" + kTail + " gpu=0", {kSmall.input, 3, true});
  CHECK(network.notes().size() == 1);
}

TEST_CASE("learning keys reach the parameters, and the params file wins") {
  const Network network =
      network_of(kHead + kConv +
                     "epsW=9 wcNormMin=2 [f] type=fc inputs=c,image outputs=2 [l] type=local "
                     "channels=2 filters=1 filterSize=1 initW=1 wball=3" +
                     kTail,
                 kSmall,
                 "[c] epsW=DEXP[base=0.5;tgtFactor=250;numSteps=4] epsB=0 "
                 "[f] epsW=linear[base=1;tgtFactor=2],DiscreteExp(base=3;factor=0.1;step=2) "
                 "wc=0.5,0 wball=0,2 updatePeriod=4");
  CHECK(warnings_of(network).empty());
  const Learning conv = param_of(network, "c.weight").learning;
  CHECK(conv.rate.kind == Schedule::Kind::stepped);
  CHECK((conv.rate.base == 0.5 && conv.rate.factor == 250 && conv.rate.phases == 4));
  CHECK((conv.momentum == 0.9F && conv.decay == 0.001F));
  CHECK((conv.constraint.kind == NormConstraint::Kind::centred && std::isinf(conv.constraint.max)));
  CHECK(param_of(network, "c.bias").frozen);
  CHECK(param_of(network, "f.weight").learning.decay == 0.5F);
  const Learning second = param_of(network, "f.weight_1").learning;
  CHECK((second.rate.kind == Schedule::Kind::discrete && second.rate.base == 3));
  CHECK((second.constraint.kind == NormConstraint::Kind::exact && second.constraint.max == 2));
  const Learning bias = param_of(network, "f.bias").learning;
  CHECK((bias.rate.base == 0.02 && bias.momentum == 0.8F && bias.decay == 0 && bias.period == 4));
  CHECK(param_of(network, "l.weight").learning.constraint.kind == NormConstraint::Kind::at_most);
}

TEST_CASE("each dialect has its own defaults") {
  const Network chain = network_of(kChain);
  CHECK(param_of(chain, "c.weight").learning.rate.base == 0.001);
  CHECK(param_of(chain, "c.bias").learning.rate.base == 0.002);
  const std::string fc =
      "[d] type=data dataIdx=0 [f] type=fc inputs=d outputs=1 epsW=1 epsB=1 momW=0 momB=0";
  CHECK_THAT(errors_of(fc), ContainsSubstring("needs a value for wc"));
  CHECK(errors_of(fc + " gpu=0").empty());
}

TEST_CASE("disable_bprop freezes a layer and all before it") {
  const Network network = network_of(
      "[c] type=conv numFilter=2 filterSize=3 [n] type=neuron neuron=relu disable_bprop=1 [f] "
      "type=fc outputSize=3 [s] type=softmax");
  CHECK((param_of(network, "c.weight").frozen && param_of(network, "c.bias").frozen));
  CHECK(!param_of(network, "f.weight").frozen);
  for (const Op& op : network.program(Mode::train, 2).ops) CHECK(!op.is<op::ConvWgrad>());
}

TEST_CASE("initial weights depend on the seed and the parameter's name alone") {
  const std::string big = "[big] type=fc inputs=image outputs=999 initW=0.5 initB=-7";
  const auto slice = [](const Network& network, const std::string& name, uint64_t seed) {
    const ParamInfo& param = param_of(network, name);
    const std::vector<float> all = network.initial_weights(seed);
    return std::vector(all.begin() + param.offset, all.begin() + param.offset + param.size());
  };
  const Network network = network_of(kHead + big + kTail);
  const std::vector<float> w = slice(network, "big.weight", 1);
  CHECK(w == slice(network_of(kHead + kConv + big + kTail), "big.weight", 1));
  CHECK(w != slice(network, "big.weight", 2));
  const auto count = static_cast<double>(w.size());
  CHECK(std::accumulate(w.begin(), w.end(), 0.0) / count == Approx(0).margin(0.005));
  CHECK(std::inner_product(w.begin(), w.end(), w.begin(), 0.0) / count ==
        Approx(0.25).epsilon(0.02));
  CHECK(static_cast<double>(std::ranges::count_if(w, [](float v) { return std::abs(v) < 0.5; })) /
            count ==
        Approx(0.6827).epsilon(0.01));
  CHECK(slice(network, "big.bias", 1) == std::vector<float>(999, -7));
}

TEST_CASE("He's initialiser counts all that a unit reads") {
  const Network network =
      network_of(kHead + "[f] type=fc inputs=image,image outputs=200 initW=he bias=0");
  const std::vector<float> w = network.initial_weights(1);
  CHECK(std::inner_product(w.begin(), w.end(), w.begin(), 0.0) / 200 == Approx(2).epsilon(0.03));
}

TEST_CASE("he_fan_out counts the outputs that an input reaches, as kaiming_normal_ does") {
  const auto variance = [](const std::string& layer) {
    const Network network = network_of(kHead + layer + " inputs=image initW=he_fan_out bias=0");
    const std::vector<float> w = network.initial_weights(1);
    return std::inner_product(w.begin(), w.end(), w.begin(), 0.0) /
           network.params().params()[0].size();
  };
  CHECK(variance("[f] type=fc outputs=500") == Approx(2.0 / 500).epsilon(0.05));
  CHECK(variance("[f] type=conv channels=auto filters=900 filterSize=3") ==
        Approx(2.0 / (900 * 9)).epsilon(0.05));
}

TEST_CASE("a data layer may say how images reach the network") {
  const Network network =
      network_of("[d] type=data dataIdx=0 crop=random border=2 mean=1,2 std=4", {{2, 1, 2}, 0});
  const InputSettings& settings = network.input_settings();
  CHECK((settings.crop == Augmentation::Crop::random && settings.border == 2 && !settings.mirror));
  const Normalization normalization = settings.normalization({2, 1, 2}).value_or(Normalization{});
  CHECK(normalization.mean == std::vector<float>{1, 2, 1, 2});
  CHECK(normalization.scale == std::vector<float>{0.25, 0.25});
}

TEST_CASE("the shipped networks are clean, and have torchvision's sizes") {
  const auto parameters = [](const std::string& name, Shape input, int classes) {
    const Network network(read_network_source(source_dir() + "/configs/" + name + ".cfg"),
                          {input, classes, true});
    int64_t total = 0;
    for (const LayerFacts& layer : network.layers()) total += layer.parameters;
    return total;
  };
  CHECK(parameters("resnet18", {3, 224, 224}, 1000) == 11'689'512);
  CHECK(parameters("resnet50", {3, 224, 224}, 1000) == 25'557'032);
  CHECK(parameters("resnext50_32x4d", {3, 224, 224}, 1000) == 25'028'904);
  CHECK(parameters("vgg16", {3, 224, 224}, 1000) == 138'357'544);
  CHECK(parameters("densenet121", {3, 224, 224}, 1000) == 7'978'856);
  CHECK(parameters("mobilenet_v2", {3, 224, 224}, 1000) == 3'504'872);
  CHECK(parameters("mobilenet_v3_large", {3, 224, 224}, 1000) == 5'483'032);
  CHECK(parameters("efficientnet_b0", {3, 224, 224}, 1000) == 5'288'548);
  CHECK(parameters("regnet_y_400mf", {3, 224, 224}, 1000) == 4'344'144);
  CHECK(parameters("convnext_tiny", {3, 224, 224}, 1000) == 28'589'128);
  CHECK(parameters("imagenet", {3, 224, 224}, 1000) > 0);
  CHECK(parameters("cifar10", {3, 32, 32}, 10) > 0);
  for (const char* name : {"fashion", "fashion-resnet"})
    CHECK(parameters(name, {1, 28, 28}, 10) > 0);
}

TEST_CASE("the short resnet50.cfg carries on from the checkpoints of the long one") {
  const auto load = [](const std::string& path) {
    return Network(read_network_source(source_dir() + path), {{3, 224, 224}, 1000, true});
  };
  const Network now = load("/configs/resnet50.cfg");
  const Network released = load("/tests/net/fixtures/resnet50-long.cfg");
  CHECK(std::ranges::count(now.source().layers.text, '\n') < 100);
  CHECK_THAT(now.difference_from(released), Catch::Matchers::Equals(""));
  CHECK(now.params().size() == released.params().size());
}

TEST_CASE("another library's name for a key gets ours as a hint") {
  CHECK_THAT(warnings_of(network_of(kHead + kConv + kTail + " label_smoothing=0.1")),
             ContainsSubstring("has no effect; did you mean \"smoothing\"?"));
  CHECK_THAT(warnings_of(network_of("[DEFAULT] weight_decay=0 " + kHead + kConv + kTail)),
             ContainsSubstring("did you mean \"wc\"?"));
}

TEST_CASE("a graph of layers freezes by disable_bprop, or by a params file's defaults") {
  for (const Network& network :
       {network_of(kHead + kConv + "disable_bprop=1" + kTail),
        network_of(kHead + kConv + kTail, kSmall, "[DEFAULT] epsW=0 epsB=0 [top] epsW=1 epsB=1")}) {
    CHECK(network.warnings().empty());
    for (const ParamInfo& param : network.params().params()) {
      CHECK(param.frozen == param.name.starts_with("c."));
    }
    REQUIRE(network.notes().size() == 1);
    CHECK_THAT(network.notes()[0], ContainsSubstring("parameters are trainable"));
  }
}

TEST_CASE("a Python initialiser allows shapes but no run") {
  const std::string key = GENERATE("initWFunc", "initBFunc", "initCFunc");
  const Network network = network_of(kHead + kConv + key + "=my.init(1,2)" + kTail);
  CHECK_THROWS_WITH(network.initial_weights(0),
                    ContainsSubstring("net.cfg:20: layer \"c\": " + key));
}

TEST_CASE("programs refuse what cannot run") {
  CHECK_THROWS_WITH(network_of(kHead + kTail).program(Mode::train, 1 << 30),
                    ContainsSubstring("lower --batch-size"));
  CHECK_THROWS_WITH(network_of(kChain).program(Mode::train, 1), ContainsSubstring("no cost"));
  CHECK_THROWS_AS(network_of(kChain).program(Mode::test, 1, {}, {"none"}), InputError);
  CHECK_THAT(errors_of(kChain, {{3, 100000, 100000}, 3}), ContainsSubstring("limit of 268435456"));
}

TEST_CASE("the main classifier gives the probabilities and the accuracy") {
  const Network network = network_of(
      kHead + "[s] type=cost.sum2 inputs=image coeff=5 [c] type=fc inputs=image outputs=3" + kTail +
      " [aux] type=softmax inputs=c [x] type=cost.logreg coeff=0.3 children=loss");
  CHECK(network.probabilities_layer() == "probs");
  CHECK(network.accuracy_cost() == 1);
  const Program program = network.program(Mode::test, 2, {}, {"image"});
  CHECK(program[program.outputs.at(0)].shape == Shape{3});
  CHECK(program[program.outputs.at(1)].shape == kSmall.input);
  CHECK(program.costs.at(2).cost.coefficient == 0.3F);
}

TEST_CASE("a resumed network may differ only in its tunable keys") {
  const Network saved = network_of(kHead + kConv + kTail);
  const auto difference = [&](const std::string& keys) {
    return network_of(kHead + kConv + keys + kTail).difference_from(saved);
  };
  CHECK(difference("#note STRIDE=1 epsW=0 dropout=0.5 partialSum=4").empty());
  CHECK(difference("stride=2") == "layer \"c\" has stride=2, but had stride=1");
  CHECK(difference("neuron=relu") == "layer \"c\" has neuron=relu, but had neuron=ident");
  CHECK(difference("[n] type=neuron neuron=relu") == "layer \"n\" stands where \"top\" was");
  CHECK(network_of(kHead + kConv + kTail, {{4, 7, 7}, 3}).difference_from(saved) ==
        "the input is 4x7x7, but was 4x6x6");
}

TEST_CASE("a drawing keeps layer names as text") {
  const std::string dot = draw_dot(network_of(R"([<b>&lt;"\N] type=fc outputSize=1000)"));
  CHECK_THAT(dot,
             ContainsSubstring(R"(label="<b>&amp;lt;\"\\N\nfc\n1000x1x1\n145,000 parameters")"));
  CHECK_THAT(dot, ContainsSubstring("n0 -> n1;"));
}

}  // namespace
}  // namespace fastnet::test
