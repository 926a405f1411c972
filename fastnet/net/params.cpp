#include "fastnet/net/params.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/net/learning.h"
#include "fastnet/net/limits.h"
#include "parser/text.h"

namespace fastnet {
namespace {

using parser::quote;

std::string to_string(const Params::Dims& dims) {
  std::vector<std::string> items;
  for (const int64_t dim : dims) items.push_back(std::to_string(dim));
  return parser::join(items, "x");
}

// In double, which cannot overflow. 0 if any is below 1.
double product(const Params::Dims& dims) {
  double size = 1;
  for (const int64_t dim : dims) size *= static_cast<double>(std::max<int64_t>(dim, 0));
  return size;
}

}  // namespace

Param Params::add(const std::string& name, const Dims& dims, Initializer initializer) {
  ParamInfo info = describe(name, dims);
  info.learning = read_weight_learning(options_, false).at(0);
  return declare(std::move(info), std::move(initializer));
}

Param Params::add_bias(const std::string& name, const Dims& dims, Initializer initializer) {
  ParamInfo info = describe(name, dims);
  info.learning = read_bias_learning(options_, false);
  if (name == "weight" && !options_.tunable().get("trainScale", true)) info.learning.rate.base = 0;
  return declare(std::move(info), std::move(initializer));
}

State Params::add_state(const std::string& name, const Dims& dims, Initializer initializer,
                        float merge_rate) {
  ParamInfo info = describe(name, dims);
  info.is_state = true;
  info.merge_rate = merge_rate;
  return {declare(std::move(info), std::move(initializer))};
}

ParamInfo Params::describe(const std::string& name, const Dims& dims) {
  ParamInfo info{.name = name, .dims = dims};
  if (dims.empty() || dims.size() > 4) {
    options_.misfit("", "parameter " + quote(name) + " must have from 1 to 4 dimensions");
    return info;
  }
  Dims row = dims;
  if (dims.size() % 2 == 0) {
    info.rows = row[0];
    row.erase(row.begin());
  }
  row.resize(3, 1);
  info.row = {static_cast<int>(row[0]), static_cast<int>(row[1]), static_cast<int>(row[2])};
  return info;
}

Param Params::declare(ParamInfo info, Initializer initializer) {
  const double size = product(info.dims);
  if (size < 1 || size > kMaxTensorElements) {
    options_.misfit(
        "", fmt::format("its {} is {}, but must have from 1 to the limit of {} elements", info.name,
                        to_string(info.dims), kMaxTensorElements));
    info.rows = 1;
    info.row = {};
  }
  const auto index = static_cast<int>(table_.params.size());
  name_use(info.name, index);
  const std::string usual = options_.context().name + "." + info.name;
  const std::string key = info.name + "Name";
  info.name = key == "weightName" || key == "biasName" ? options_.get(key, usual) : usual;
  if (info.name.empty() || info.name == "__metadata__") {  // which safetensors keeps for itself
    options_.reject(key, key + " cannot be " + quote(info.name));
  } else if (info.name != usual &&
             !table_.uses.emplace(info.name, ParamTable::Use{index, options_.context().type})
                  .second) {
    options_.reject(key, "there is already a parameter named " + quote(info.name));
  }
  table_.params.push_back(std::move(info));
  table_.initializers.push_back(std::move(initializer));
  return {index};
}

void Params::name_use(const std::string& name, int index) {
  const LayerContext& layer = options_.context();
  const std::string whole = layer.name + "." + name;
  if (!table_.uses.emplace(whole, ParamTable::Use{index, layer.type}).second) {
    options_.misfit("", "there is already a parameter named " + quote(whole));
  }
}

std::optional<Param> Params::share(const ParamInfo& wanted, const std::string& layer,
                                   const std::string& source, std::string_view key) {
  const std::string whole = layer + "." + source;
  const auto found = table_.uses.find(whole);
  if (found == table_.uses.end()) {
    options_.reject(
        key, fmt::format("{} needs the matrix {}, which no earlier layer has", key, quote(whole)));
    return std::nullopt;
  }
  const auto& [index, type] = found->second;
  if (type != options_.context().type) {
    options_.reject(key, fmt::format("{} names a {} layer, but must name a {} layer", key, type,
                                     options_.context().type));
    return std::nullopt;
  }
  const ParamInfo& owner = table_.params[index];
  if (owner.dims != wanted.dims) {
    options_.misfit(key, fmt::format("it needs weights of {}, but {} is {}", to_string(wanted.dims),
                                     quote(whole), to_string(owner.dims)));
    return std::nullopt;
  }
  name_use(wanted.name, index);
  return Param{index, gradient_scale(wanted, owner)};
}

// In cuda-convnet each user's gradient counts at its own rate, and the update has the owner's.
float Params::gradient_scale(const ParamInfo& user, const ParamInfo& owner) {
  if (!options_.is(Dialect::cuda_convnet) || table_.whole_gradient) return 1;
  const double own_rate = user.learning.rate.base;
  if (owner.learning.rate.base > 0) return static_cast<float>(own_rate / owner.learning.rate.base);
  if (own_rate > 0) {
    options_.warn("epsW", "epsW has no effect, since a rate of 0 freezes " + quote(owner.name));
  }
  return 1;
}

}  // namespace fastnet
