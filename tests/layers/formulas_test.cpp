// What each section computes, against its formula written out channel first, as a .cfg counts.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "fastnet/core/random.h"
#include "fastnet/ref/executor.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/networks.h"

namespace fastnet::test {
namespace {

using Numbers = std::vector<double>;

struct Image {
  Shape shape;
  Numbers values;

  bool holds(int c, int i, int j) const {
    return c >= 0 && c < shape.channels && i >= 0 && i < shape.height && j >= 0 && j < shape.width;
  }
  double operator()(int c, int i, int j) const {
    return holds(c, i, j) ? values[(c * shape.height + i) * shape.width + j] : 0;
  }
};

Image tabulate(Shape shape, const std::function<double(int, int, int)>& formula) {
  Image image{shape};
  for (int c = 0; c < shape.channels; ++c) {
    for (int i = 0; i < shape.height; ++i) {
      for (int j = 0; j < shape.width; ++j) image.values.push_back(formula(c, i, j));
    }
  }
  return image;
}

Image each(Image x, const std::function<double(double)>& function) {
  std::ranges::transform(x.values, x.values.begin(), function);
  return x;
}

// One example, of label 1 and values within -2..2, through a network with random parameters.
class Trial {
 public:
  explicit Trial(const std::string& cfg, Shape input = {4, 5, 7}, Mode mode = Mode::test)
      : network_(network_of(cfg, {input, 3})), weights_(network_.params().size()) {
    for (const LayerFacts& layer : network_.layers()) {
      if (layer.role != LayerFacts::Role::cost) names_.push_back(layer.name);
    }
    program_ = network_.program(mode, 1, {}, names_);
    Random random(5);
    for (float& weight : weights_) weight = static_cast<float>(random.normal() / 4);
    HostBatch batch = random_batch(input, 1, 3, 7);
    batch.samples[0].label = 1;
    step_ = ref::run(
        program_, Numbers(weights_.begin(), weights_.end()), batch.view(),
        {std::vector<float>(input.size(), 127.5), std::vector<float>(input.channels, 1 / 64.0F)});
  }

  Image operator[](const std::string& layer) const {
    const Value y = *(program_.outputs.end() - (names_.end() - std::ranges::find(names_, layer)));
    const Shape shape = program_[y].shape;
    return tabulate(shape, [&](int c, int i, int j) { return step_[y][shape.index(c, i, j)]; });
  }
  // As a checkpoint holds it, which must be with these dims.
  Numbers param(const std::string& name, const std::vector<int64_t>& dims) const {
    const ParamInfo& info = param_of(network_, name);
    REQUIRE(info.dims == dims);
    std::vector<float> tensor(info.size());
    to_channel_first(info, std::span(weights_).subspan(info.offset, info.size()), tensor);
    return {tensor.begin(), tensor.end()};
  }
  Numbers gradient(const std::string& name) const {
    const ParamInfo& info = param_of(network_, name);
    const auto begin = step_.gradient.begin() + info.offset;
    return {begin, begin + info.size()};
  }
  const ref::Step& step() const { return step_; }

 private:
  Network network_;
  std::vector<float> weights_;
  std::vector<std::string> names_;
  Program program_;
  ref::Step step_;
};

void expect(const Image& actual, const Image& expected) {
  CHECK(to_string(actual.shape) == to_string(expected.shape));
  CHECK(relative_error(actual.values, expected.values) < 1e-6);
}

// The sum over a square window, where the term is given the offsets within it.
double over(int size, const std::function<double(int, int)>& term) {
  double sum = 0;
  for (int u = 0; u < size * size; ++u) sum += term(u / size, u % size);
  return sum;
}

// Filter number `filter`, 3x3 and `depth` deep, with its corner at (first, top, left).
double filtered(const Image& x, const Numbers& w, int filter, int depth, int first, int top,
                int left) {
  double sum = 0;
  for (int d = 0; d < depth; ++d) {
    sum += over(3, [&](int u, int v) {
      return w[(filter * depth + d) * 9 + u * 3 + v] * x(first + d, top + u, left + v);
    });
  }
  return sum;
}

TEST_CASE("conv in fastnet's dialect rounds its size up") {
  const Trial t("[c] type=conv numFilter=2 filterSize=3 stride=3");
  const Numbers w = t.param("c.weight", {2, 4, 3, 3});
  const Numbers b = t.param("c.bias", {2});
  expect(t["c"], tabulate({2, 2, 3}, [&](int k, int i, int j) {
           return b[k] + filtered(t["data"], w, k, 4, 0, 3 * i, 3 * j);
         }));
}

TEST_CASE("conv in cuda-convnet's has filters per group, and adds its inputs") {
  const Trial t(kHead +
                "[n] type=neuron neuron=abs [c] type=conv inputs=image,n channels=4 filters=3,6 "
                "groups=2,1 filterSize=3 padding=1 stride=2 initW=1 sharedBiases=0");
  const Numbers w0 = t.param("c.weight", {6, 2, 3, 3});
  const Numbers w1 = t.param("c.weight_1", {6, 4, 3, 3});
  const Image b{{6, 3, 4}, t.param("c.bias", {6, 3, 4})};
  expect(t["c"], tabulate(b.shape, [&](int k, int i, int j) {
           return b(k, i, j) + filtered(t["image"], w0, k, 2, k / 3 * 2, 2 * i - 1, 2 * j - 1) +
                  filtered(t["n"], w1, k, 4, 0, 2 * i - 1, 2 * j - 1);
         }));
}

TEST_CASE("local has filters at each position, and modulesX forces their number") {
  const Trial t(
      kHead +
      "[l] type=local inputs=image channels=4 filters=2 filterSize=3 stride=2 modulesX=4 initW=1");
  const Numbers w = t.param("l.weight", {4, 4, 2, 4, 3, 3});
  const Image b{{2, 4, 4}, t.param("l.bias", {2, 4, 4})};
  expect(t["l"], tabulate(b.shape, [&](int k, int i, int j) {
           return b(k, i, j) + filtered(t["image"], w, (i * 4 + j) * 2 + k, 4, 0, 2 * i, 2 * j);
         }));
}

TEST_CASE("a depthwise, dilated conv without a bias rounds down as PyTorch does") {
  const Trial t(kHead +
                "[c] type=conv inputs=image channels=auto filters=1 groups=4 filterSize=3 "
                "dilation=2 padding=2 stride=4 round=down bias=0 initW=he");
  const Numbers w = t.param("c.weight", {4, 1, 3, 3});
  expect(t["c"], tabulate({4, 2, 2}, [&](int k, int i, int j) {
           return over(3, [&](int u, int v) {
             return w[k * 9 + u * 3 + v] * t["image"](k, 4 * i - 2 + 2 * u, 4 * j - 2 + 2 * v);
           });
         }));
}

TEST_CASE("globalpool takes the whole image, and batchnorm standardises it") {
  const Trial t(kHead +
                    "[b] type=batchnorm epsilon=0.5 [g] type=globalpool inputs=image [l] "
                    "type=cost.sum2 inputs=b coeff=1",
                {4, 5, 7}, Mode::train);
  const Image x = t["image"];
  const auto mean_of = [](const Image& of) {
    return tabulate({4}, [&](int c, int, int) {
      return over(7, [&](int i, int j) { return of(c, i, j); }) / 35;
    });
  };
  const Image mean = mean_of(x);
  expect(t["g"], mean);
  const Image centred =
      tabulate(x.shape, [&](int c, int i, int j) { return x(c, i, j) - mean(c, 0, 0); });
  const Image variance = mean_of(each(centred, [](double d) { return d * d; }));
  const Numbers weight = t.param("b.weight", {4});
  const Numbers bias = t.param("b.bias", {4});
  expect(t["b"], tabulate(x.shape, [&](int c, int i, int j) {
           return weight[c] * centred(c, i, j) / std::sqrt(variance(c, 0, 0) + 0.5) + bias[c];
         }));
  expect({{4}, t.gradient("b.running_mean")}, mean);
  expect({{4}, t.gradient("b.running_var")}, each(variance, [](double v) { return v * 35 / 34; }));
}

TEST_CASE("label smoothing applies in training only") {
  const std::string cfg = kHead + kTail + " smoothing=0.3";
  const Numbers ln_p = each(Trial(cfg)["probs"], [](double p) { return std::log(p); }).values;
  CHECK(Trial(cfg).step().loss == Approx(-ln_p[1]));
  CHECK(Trial(cfg, {4, 5, 7}, Mode::train).step().loss ==
        Approx(-0.1 * ln_p[0] - 0.8 * ln_p[1] - 0.1 * ln_p[2]));
}

TEST_CASE("randSparse deals out permutations of the channels") {
  const Trial t(kHead +
                "[c] type=conv inputs=image channels=4 filters=1 groups=8 filterChannels=1 "
                "randSparse=1 filterSize=1 initW=1");
  const Numbers w = t.param("c.weight", {8, 1, 1, 1});
  const Numbers b = t.param("c.bias", {8});
  std::vector<int> picked;
  for (int k = 0; k < 8; ++k) {
    for (int c = 0; c < 4; ++c) {
      const auto misses = [&](int i, int j) {
        return std::abs(t["c"](k, i, j) - b[k] - w[k] * t["image"](c, i, j));
      };
      if (over(3, misses) < 1e-9) picked.push_back(c);
    }
  }
  // The wiring is part of every saved model, so it may never change.
  CHECK(picked == std::vector{3, 2, 0, 1, 3, 0, 1, 2});
}

TEST_CASE("fc flattens channel first, and may share its matrix") {
  const Trial t(
      kHead +
      "[f] type=fc inputs=image outputs=140 [g] type=fc inputs=f outputs=140 weightSource=f[0]");
  const Numbers w = t.param("f.weight", {140, 140});
  for (const auto& names : {std::pair{"image", "f"}, {"f", "g"}}) {
    const Numbers x = t[names.first].values;
    const Numbers b = t.param(names.second + std::string(".bias"), {140});
    expect(t[names.second], tabulate({140}, [&](int o, int, int) {
             return std::inner_product(x.begin(), x.end(), w.begin() + o * 140L, b[o]);
           }));
  }
}

TEST_CASE("in cuda-convnet alone, each user of a shared matrix counts at its own rate") {
  const auto gradient = [](const std::string& keys) {
    return Trial(kHead +
                     "[f] type=fc inputs=image outputs=2 [g] type=fc inputs=image outputs=2 "
                     "weightSource=f " +
                     keys + " [l] type=cost.sum2 coeff=1",
                 {4, 5, 7}, Mode::train)
        .gradient("f.weight");
  };
  const Numbers plain = gradient("epsW=0.01");
  CHECK(relative_error(gradient("epsW=0.03"),
                       each({{}, plain}, [](double g) { return 3 * g; }).values) < 1e-6);
  CHECK(gradient("epsW=0.03 gpu=0") == plain);
}

TEST_CASE("pools cut their windows to the image") {
  const std::string kind = GENERATE("max", "maxabs", "avg", "avg sum=1");
  const Trial t(kHead +
                "[p] type=pool inputs=image channels=4 sizeX=3 stride=2 start=-1 pool=" + kind);
  const Image x = t["image"];
  expect(t["p"], tabulate({4, 3, 4}, [&](int c, int i, int j) {
           Numbers seen;
           const double sum = over(3, [&](int u, int v) {
             if (x.holds(c, 2 * i - 1 + u, 2 * j - 1 + v))
               seen.push_back(x(c, 2 * i - 1 + u, 2 * j - 1 + v));
             return x(c, 2 * i - 1 + u, 2 * j - 1 + v);
           });
           if (kind == "max") return std::ranges::max(seen);
           if (kind == "maxabs")
             return std::ranges::max(seen, {}, [](double v) { return std::abs(v); });
           return kind == "avg" ? sum / static_cast<double>(seen.size()) : sum;
         }));
  const std::string padded =
      kHead + "[p] type=pool inputs=image channels=4 sizeX=3 stride=1 pool=max padding=1";
  expect(Trial(padded + " start=-1")["p"], Trial(padded)["p"]);
  expect(Trial("[p] type=pool poolSize=3 stride=2 start=-1")["p"],
         Trial(kHead +
               "[p] type=pool inputs=image channels=4 sizeX=3 stride=2 start=-1 pool=max")["p"]);
}

TEST_CASE("neurons") {
  const std::map<std::string, double (*)(double)> functions{
      {"ident", [](double x) { return x; }},
      {"relu", [](double x) { return std::max(0.0, x); }},
      {"logistic", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"softrelu", [](double x) { return std::log(1 + std::exp(x)); }},
      {"abs", [](double x) { return std::abs(x); }},
      {"square", [](double x) { return x * x; }},
      {"tanh[1.5,-0.5]", [](double x) { return 1.5 * std::tanh(-0.5 * x); }},
      {"brelu[0.5]", [](double x) { return std::clamp(x, 0.0, 0.5); }},
      {"linear[3,2]", [](double x) { return 3 * x + 2; }},
      {"log[3]", [](double x) { return std::log(3 + x); }},
      {"gelu", [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }},
      {"silu", [](double x) { return x / (1 + std::exp(-x)); }},
      {"drelu[2]", [](double x) { return x - 2 * std::tanh(x / 2); }}};
  for (const auto& [name, function] : functions) {
    INFO(name);
    const Trial t(kHead + "[n] type=neuron inputs=image neuron=" + name +
                  " [inline] type=pass inputs=image neuron=" + name);
    expect(t["n"], each(t["image"], function));
    expect(t["inline"], t["n"]);
  }
  const Trial t(
      "[r] type=neuron neuron=relu e=0.25 [s] type=neuron neuron=sqrt [t] type=neuron neuron=tanh "
      "a=2 b=3");
  expect(t["t"],
         each(t["data"], [](double x) { return 2 * std::tanh(3 * std::sqrt(std::max(0.25, x))); }));
}

TEST_CASE("norms, with each dialect's constant") {
  const auto [start, k] = GENERATE(
      table<std::string, double>({{"[n] ", 2},
                                  {kHead + "[n] inputs=image channels=4 ", 1},
                                  {kHead + "[n] inputs=image channels=4 gpu=0 minDiv=3 ", 3}}));
  const Image x = Trial("[s] type=softmax [l] type=cost.sum2")["data"];
  const auto check = [&, start = start, k = k](const std::string& keys,
                                               const std::function<double(int, int, int)>& mean) {
    expect(Trial(start + "scale=0.5 pow=0.75 " + keys)["n"],
           tabulate(x.shape, [&](int c, int i, int j) {
             return x(c, i, j) * std::pow(k + 0.5 * mean(c, i, j), -0.75);
           }));
  };
  const auto mean_square = [](const Image& of) {
    return [of](int c, int i, int j) {
      return over(2, [&](int u, int v) { return std::pow(of(c, i - 1 + u, j - 1 + v), 2); }) / 4;
    };
  };
  check("type=rnorm size=2", mean_square(x));
  check("type=cnorm size=2", mean_square(tabulate(x.shape, [&](int c, int i, int j) {
          return x(c, i, j) - over(2, [&](int u, int v) { return x(c, i - 1 + u, j - 1 + v); }) /
                                  ((i > 0 ? 2 : 1) * (j > 0 ? 2 : 1));
        })));
  const auto three_from = [&](int c, int i, int j) {
    return (std::pow(x(c, i, j), 2) + std::pow(x(c + 1, i, j), 2) + std::pow(x(c + 2, i, j), 2)) /
           3;
  };
  check("type=cmrnorm size=3", [&](int c, int i, int j) { return three_from(c - 1, i, j); });
  check("type=cmrnorm size=3 blocked=1",
        [&](int c, int i, int j) { return three_from(c / 3 * 3, i, j); });
}

TEST_CASE("each kind of dropout scales where its dialect does") {
  const std::string ones = kHead + "[one] type=neuron inputs=image neuron=linear[0,1] [d] ";
  const auto [keys, kept, tested] = GENERATE(
      table<std::string, double, double>({{"type=dropout keep=0.25", 4, 1},
                                          {"type=dropout2 keep=0.25", 1, 0.25},
                                          {"type=pass dropout=0.75 neuron=square", 1, 0.0625}}));
  const std::string cfg = ones + keys + " [l] type=cost.sum2 coeff=1";
  const Numbers y = Trial(cfg, {4, 30, 30}, Mode::train)["d"].values;
  CHECK(std::set(y.begin(), y.end()) == std::set{0.0, kept});
  CHECK(static_cast<double>(std::ranges::count(y, kept)) / 3600 == Approx(0.25).margin(0.03));
  CHECK(Trial(cfg)["d"].values == Numbers(140, tested));
  CHECK(
      Trial(ones + "type=dropout2 enable=0 [l] type=cost.sum2 coeff=1", {1, 1, 2}, Mode::train)["d"]
          .values == Numbers{0.5, 0.5});
}

TEST_CASE("dropRate drops an fc's own output") {
  const Image plain = Trial("[f] type=fc outputSize=400")["f"];
  const std::string cfg = "[f] type=fc outputSize=400 dropRate=0.25 [l] type=cost.sum2";
  expect(Trial(cfg)["f"], each(plain, [](double y) { return 0.75 * y; }));
  const Image thinned = Trial(cfg, {4, 5, 7}, Mode::train)["f"];
  CHECK(static_cast<double>(std::ranges::count(thinned.values, 0.0)) == Approx(100).margin(30));
  expect(thinned, tabulate(plain.shape, [&](int c, int, int) {
           return thinned(c, 0, 0) == 0 ? 0 : plain(c, 0, 0);
         }));
}

TEST_CASE("joins, slices and reshapes count channel first") {
  const Trial t(
      kHead +
      "[f] type=fc inputs=image outputs=140 [sum] type=eltsum inputs=image,f coeffs=2,-1 "
      "[max] type=eltmax inputs=f,image,sum "
      "[tall] type=concat inputs=image,sum [flat] type=pass inputs=image,f [planes] "
      "type=data dataIdx=0 start=35 end=105 "
      "[run] type=data dataIdx=0 start=4 end=40 [square] type=pool inputs=run channels=4 "
      "pool=max sizeX=1 stride=1 [soft] type=softmax inputs=image [l] type=cost.sum2 coeff=1");
  const Numbers x = t["image"].values;
  const Numbers f = t["f"].values;
  const Numbers sum = tabulate({140}, [&](int e, int, int) { return 2 * x[e] - f[e]; }).values;
  expect(t["sum"], {{4, 5, 7}, sum});
  expect(t["max"], tabulate({140}, [&](int e, int, int) {
           return std::max({x[e], f[e], sum[e]});
         }));
  expect(t["tall"], {{8, 5, 7}, tabulate({280}, [&](int e, int, int) {
                                  return e < 140 ? x[e] : sum[e - 140];
                                }).values});
  expect(t["flat"], tabulate({280}, [&](int e, int, int) { return e < 140 ? x[e] : f[e - 140]; }));
  expect(t["planes"], {{2, 5, 7}, {x.begin() + 35, x.begin() + 105}});
  expect(t["square"], {{4, 3, 3}, {x.begin() + 4, x.begin() + 40}});
  const Numbers e = each({{}, x}, [](double v) { return std::exp(v); }).values;
  expect(t["soft"],
         each({{140}, e}, [&](double v) { return v / std::accumulate(e.begin(), e.end(), 0.0); }));
}

TEST_CASE("costs, and the loss that they add up to") {
  const Trial t(kHead +
                "[hot] type=data dataIdx=2 [f] type=fc inputs=image outputs=3 neuron=logistic [p] "
                "type=softmax "
                "[a] type=cost.logreg inputs=labels,p coeff=1 [b] type=cost.sum2 inputs=f "
                "coeff=0.5 [c] type=cost.crossent inputs=f,p coeff=0 "
                "[d] type=cost.bce inputs=hot,f posWeight=3 coeff=2 [e] type=cost inputs=f");
  const Numbers f = t["f"].values;
  const Numbers ln_p = each(t["p"], [](double p) { return std::log(p); }).values;
  const Numbers costs{-ln_p[1], std::inner_product(f.begin(), f.end(), f.begin(), 0.0),
                      -std::inner_product(f.begin(), f.end(), ln_p.begin(), 0.0),
                      -std::log(1 - f[0]) - 3 * std::log(f[1]) - std::log(1 - f[2]),
                      -std::log(f[1])};
  for (size_t i = 0; i < costs.size(); ++i)
    CHECK(t.step().report.scores[i].loss == Approx(costs[i]));
  CHECK(t.step().loss == Approx(costs[0] + 0.5 * costs[1] + 2 * costs[3] + costs[4]));
}

TEST_CASE("padding=same puts an odd pixel at the bottom and right") {
  const Trial t(kHead +
                    "[c] type=conv inputs=image channels=4 filters=2 filterSize=3 stride=2 "
                    "padding=same initW=1 bias=0",
                {4, 6, 7});
  const Numbers w = t.param("c.weight", {2, 4, 3, 3});
  expect(t["c"], tabulate({2, 3, 4}, [&](int k, int i, int j) {
           return filtered(t["image"], w, k, 4, 0, 2 * i, 2 * j - 1);
         }));
}

TEST_CASE("convtranspose spreads each pixel over a window") {
  const Trial t(
      kHead + "[c] type=convtranspose inputs=image filters=2 filterSize=2 stride=2 initW=1 bias=0");
  const Numbers w = t.param("c.weight", {4, 2, 2, 2});
  const Image x = t["image"];
  expect(t["c"], tabulate({2, 10, 14}, [&](int k, int i, int j) {
           double sum = 0;
           for (int c = 0; c < 4; ++c)
             sum += x(c, i / 2, j / 2) * w[c * 8 + k * 4 + i % 2 * 2 + j % 2];
           return sum;
         }));
}

TEST_CASE("pools that count the padding, and adaptive ones") {
  const Trial t(kHead +
                "[p] type=pool channels=4 pool=avg sizeX=3 stride=2 padding=1 "
                "countPadding=1 [a] type=adaptivepool inputs=image size=2x3");
  const Image x = t["image"];
  const auto mean = [&](int c, int top, int left) {
    return over(3, [&](int u, int v) { return x(c, top + u, left + v); }) / 9;
  };
  expect(t["p"],
         tabulate({4, 3, 4}, [&](int c, int i, int j) { return mean(c, 2 * i - 1, 2 * j - 1); }));
  expect(t["a"], tabulate({4, 2, 3}, [&](int c, int i, int j) { return mean(c, 2 * i, 2 * j); }));
}

TEST_CASE("layernorm takes a pixel's channels, and groupnorm all of a group's pixels") {
  const Trial t(kHead + "[l] type=layernorm [g] type=groupnorm inputs=image groups=2 affine=0");
  const Image x = t["image"];
  const auto standardised = [](double value, const Image& among) {
    const auto mean = [](const Numbers& v) {
      return std::reduce(v.begin(), v.end()) / static_cast<double>(v.size());
    };
    const double centre = mean(among.values);
    const Image squares = each(among, [&](double v) { return (v - centre) * (v - centre); });
    return (value - centre) / std::sqrt(mean(squares.values) + 1e-5);
  };
  const Numbers w = t.param("l.weight", {4});
  const Numbers b = t.param("l.bias", {4});
  expect(t["l"], tabulate(x.shape, [&](int c, int i, int j) {
           const Image pixel = tabulate({4}, [&](int k, int, int) { return x(k, i, j); });
           return w[c] * standardised(x(c, i, j), pixel) + b[c];
         }));
  expect(t["g"], tabulate(x.shape, [&](int c, int i, int j) {
           return standardised(x(c, i, j), tabulate({2, 5, 7}, [&](int k, int u, int v) {
                                 return x(c / 2 * 2 + k, u, v);
                               }));
         }));
}

TEST_CASE("stochasticdepth keeps or drops an example whole, and only in training") {
  std::string cfg = kHead;
  for (int i = 0; i < 16; ++i) {
    cfg += "[s" + std::to_string(i) + "] type=stochasticdepth inputs=image keep=0.5 ";
  }
  const Trial training(cfg + kTail, {4, 5, 7}, Mode::train);
  const Image x = training["image"];
  int kept = 0;
  for (int i = 0; i < 16; ++i) {
    const Image y = training["s" + std::to_string(i)];
    const double factor = y.values[0] == 0 ? 0 : 2;
    kept += factor > 0 ? 1 : 0;
    CHECK(y.values == each(x, [&](double v) { return factor * v; }).values);
  }
  CHECK((kept > 0 && kept < 16));
  expect(Trial(cfg)["s0"], x);
}

}  // namespace
}  // namespace fastnet::test
