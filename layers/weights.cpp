#include "layers/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace fastnet::layers {
namespace {

using WeightsKind = WeightsRequest::Kind;

constexpr Range kNotNegative{.min = 0};

std::string matrix_name(size_t input) {
  return input == 0 ? "weight" : "weight_" + std::to_string(input);
}

// `usual`, unless the key names a Python function. Then shapes can be listed, but no run started.
Initializer unless_python(Options& options, const std::string& key, Initializer usual) {
  if (options.is(Dialect::fastnet) || options.get<std::string>(key, "").empty()) return usual;
  const std::string message =
      options.where(key) + key + " calls Python code, which fastnet cannot run; remove the key";
  return [message](Random& /*random*/, std::span<float> /*out*/) { throw InputError(message); };
}

std::vector<float> read_deviations(Options& options, const WeightsRequest& request) {
  const auto named = options.get<std::string>("initW", "");
  if (named == "he_fan_out") {
    // This keeps the size of the gradient instead. The fan is counted as PyTorch counts it.
    std::vector<float> deviations;
    for (const ParamInfo& matrix : request.matrices) {
      const auto end = matrix.dims.end();  // of outputs, inputs, height and width
      const int64_t fan_out = matrix.dims.size() < 4 ? matrix.rows : end[-4] * end[-2] * end[-1];
      deviations.push_back(static_cast<float>(std::sqrt(2.0 / static_cast<double>(fan_out))));
    }
    return deviations;
  }
  if (named == "he" || named == "identity" || named == "whiten") {
    // He et al. (2015) keep the size of the signal through a ReLU. Beside the identity the other
    // filters start as small as PyTorch's, so that it stands out.
    const double gain = named == "identity" ? 1.0 / 3 : 2;
    double fan_in = 0;
    for (const ParamInfo& matrix : request.matrices)
      fan_in += static_cast<double>(matrix.row.size());
    std::vector<float> deviations(request.matrices.size(),
                                  static_cast<float>(std::sqrt(gain / fan_in)));
    return deviations;
  }
  const bool required =
      request.kind != WeightsKind::fc && !options.is(Dialect::fastnet) && !options.has("initWFunc");
  return required ? options.require_each<float>("initW", kNotNegative)
                  : options.get_each("initW", 0.01F, kNotNegative);
}

void check_whitening(Options& options, const ParamInfo& filters, const LayerInput& input) {
  constexpr int64_t kLargestPatch = 1024;
  const Shape image = options.context().image;
  const Shape patch = filters.row;
  if (input.type != "data" || input.shape != image || patch.channels != image.channels) {
    options.reject("initW", "initW=whiten is for a convolution of the whole image, in one group");
  } else if (patch.height > image.height || patch.width > image.width ||
             patch.size() > kLargestPatch) {
    options.misfit("initW", fmt::format("initW=whiten needs filters that fit in the image and have "
                                        "at most {} weights",
                                        kLargestPatch));
  } else if (filters.rows > 2 * patch.size()) {
    options.misfit("initW", fmt::format("initW=whiten makes at most {} filters of this size: {} "
                                        "and their negatives",
                                        2 * patch.size(), patch.size()));
  }
}

// What initW=identity or initW=whiten makes of the random weights for one input.
Initializer shaped(Options& options, const WeightsRequest& request, size_t index,
                   Initializer random) {
  const auto named = options.get<std::string>("initW", "");
  if (named != "identity" && named != "whiten") return random;
  if (request.kind != WeightsKind::conv) {
    options.reject("initW", "initW=" + named + " is for conv layers; give a deviation, or he");
    return random;
  }
  const ParamInfo& filters = request.matrices[index];
  const LayerInput& input = options.context().inputs[index];
  if (named == "identity") {
    const int groups = std::max(1, input.shape.channels / filters.row.channels);
    return nn::identity_filters(filters.row, groups, std::move(random));
  }
  check_whitening(options, filters, input);
  return nn::Whitening{std::move(random)};
}

std::vector<Initializer> read_initializers(Options& options, const WeightsRequest& request) {
  std::vector<Initializer> initializers;
  for (const float deviation : read_deviations(options, request)) {
    Initializer initializer = unless_python(
        options, "initWFunc", shaped(options, request, initializers.size(), normal(deviation)));
    if (request.kind != WeightsKind::fc)
      initializer = unless_python(options, "initCFunc", initializer);
    initializers.push_back(initializer);
  }
  return initializers;
}

void read_constraints(Options& options, WeightsKind kind, std::vector<Learning>& learning) {
  using enum NormConstraint::Kind;
  Options keys = options.tunable();
  const std::vector<float> radii = keys.get_each("wball", 0.0F, kNotNegative);
  for (size_t i = 0; i < learning.size(); ++i) {
    if (radii[i] > 0)
      learning[i].constraint = {kind == WeightsKind::local ? at_most : exact, 0, radii[i]};
  }
  if (kind != WeightsKind::conv) return;
  const std::vector<float> least = keys.get_each("wcNormMin", 0.0F, kNotNegative);
  const std::vector<float> most = keys.get_each("wcNormMax", 0.0F, kNotNegative);
  for (size_t i = 0; i < learning.size(); ++i) {
    if (least[i] == 0 && most[i] == 0) continue;
    const float limit = most[i] > 0 ? most[i] : std::numeric_limits<float>::infinity();
    if (least[i] > limit) keys.reject("wcNormMin", "wcNormMin must not be above wcNormMax");
    if (radii[i] > 0) keys.reject("wball", "wball rules out wcNormMin and wcNormMax; keep one");
    learning[i].constraint = {centred, least[i], limit};
  }
}

// `source` is "layer" or "layer[n]".
std::optional<Param> share(Options& options, Params& params, const ParamInfo& matrix,
                           const std::string& source) {
  const size_t open = source.rfind('[');
  size_t input = 0;
  if (open != std::string::npos) {
    const char* const end = source.data() + source.size();
    const auto [stop, error] = std::from_chars(source.data() + open + 1, end, input);
    if (error != std::errc() || std::string_view(stop, end) != "]") {
      options.reject("weightSource", "write weightSource as layer or layer[n]");
      return std::nullopt;
    }
  }
  return params.share(matrix, source.substr(0, open), matrix_name(input), "weightSource");
}

Param add_bias(Options& options, Params& params, Shape shape) {
  ParamInfo bias{.name = "bias", .dims = {shape.channels}, .row = shape};
  if (shape.positions() > 1) bias.dims = {shape.channels, shape.height, shape.width};
  bias.learning = read_bias_learning(options, !options.is(Dialect::fastnet));
  return params.declare(bias,
                        unless_python(options, "initBFunc", constant(options.get("initB", 0.0F))));
}

}  // namespace

Value Weights::total(Graph& g, const Values& terms) const {
  const Value sum = g.sum(terms, std::vector<float>(terms.size(), 1));
  return bias ? g.bias(sum, *bias) : sum;
}

Weights add_weights(Options& options, Params& params, WeightsRequest request) {
  const bool cuda_convnet = !options.is(Dialect::fastnet);
  const std::vector<Initializer> initializers = read_initializers(options, request);
  std::vector<Learning> learning = read_weight_learning(options, cuda_convnet);
  std::vector<std::string> sources(learning.size());
  if (cuda_convnet) {
    read_constraints(options, request.kind, learning);
    sources = options.get_each<std::string>("weightSource", "");
    // cuda-convnet2 read these two and did nothing with them.
    options.tunable().get("superEps", 0.0F);
    options.tunable().get("superMom", 0.0F);
  }
  Weights weights;
  for (size_t i = 0; i < request.matrices.size(); ++i) {
    ParamInfo& matrix = request.matrices[i];
    matrix.name = matrix_name(i);
    matrix.learning = learning[i];
    const auto shared =
        sources[i].empty() ? std::nullopt : share(options, params, matrix, sources[i]);
    weights.matrices.push_back(shared ? *shared : params.declare(matrix, initializers[i]));
  }
  if (options.get("bias", true)) weights.bias = add_bias(options, params, request.bias);
  return weights;
}

}  // namespace fastnet::layers
