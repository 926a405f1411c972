#include "fastnet/dist/shard.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "fastnet/core/error.h"

namespace fastnet::dist {

void Shard::extract(std::span<const float> whole, std::span<float> part) const {
  for (size_t i = 0; i < slices.size(); ++i) {
    const ParamInfo& param = params.params()[i];
    if (param.offset >= std::ssize(part)) continue;
    std::copy_n(&whole[slices[i].whole_offset], param.size(), &part[param.offset]);
  }
}

void Shard::insert(std::span<const float> part, std::span<float> whole) const {
  for (size_t i = 0; i < slices.size(); ++i) {
    const ParamInfo& param = params.params()[i];
    if (param.offset >= std::ssize(part)) continue;
    std::copy_n(&part[param.offset], param.size(), &whole[slices[i].whole_offset]);
  }
}

std::vector<Shard> make_shards(const ParamLayout& whole, int masters) {
  // Cutting a tensor costs a message for each master, which a small one is not worth.
  constexpr int64_t kSmallShare = 32;
  const int64_t large = whole.size() / masters / kSmallShare;
  std::vector<Shard> shards(masters);
  std::vector<std::vector<ParamInfo>> params(masters);
  std::vector<int64_t> loads(masters);
  const auto give = [&](int master, int index, int64_t first_row, int64_t end_row) {
    ParamInfo param = whole.params()[index];
    shards[master].slices.push_back(
        {index, first_row, param.offset + first_row * param.row.size()});
    param.rows = end_row - first_row;
    loads[master] += param.size();
    params[master].push_back(std::move(param));
  };

  for (int index = 0; index < std::ssize(whole.params()); ++index) {
    const ParamInfo& param = whole.params()[index];
    const int64_t blocks = ceil_div(param.rows, param.block_rows());
    const bool cut = param.size() >= large && param.rows >= masters;
    const int64_t parts = cut ? std::min<int64_t>(blocks, masters) : 1;
    std::vector<int> takers(masters);
    std::iota(takers.begin(), takers.end(), 0);
    if (parts < masters) std::ranges::stable_sort(takers, {}, [&loads](int k) { return loads[k]; });
    const auto edge = [&](int64_t k) {
      return std::min(param.rows, blocks * k / parts * param.block_rows());
    };
    for (int64_t k = 0; k < parts; ++k) give(takers[k], index, edge(k), edge(k + 1));
  }
  for (int k = 0; k < masters; ++k) {
    if (k > 0 && params[k].empty()) {
      throw InputError(fmt::format("--masters {}: this network has parts for only {}", masters, k));
    }
    shards[k].params = ParamLayout(std::move(params[k]));
  }
  return shards;
}

std::vector<Shard> make_contiguous_shards(const ParamLayout& whole, int masters) {
  int64_t elements_left = 0;
  int64_t blocks_left = 0;
  for (const ParamInfo& param : whole.params()) {
    elements_left += param.size();
    blocks_left += ceil_div(param.rows, param.block_rows());
  }
  if (blocks_left < masters) {
    throw InputError(
        fmt::format("this network has parts for only {} masters, not for one on each of {} hosts; "
                    "pass --masters 1",
                    blocks_left, masters));
  }
  std::vector<Shard> shards(1);
  std::vector<ParamInfo> params;
  int64_t load = 0;
  for (int index = 0; index < std::ssize(whole.params()); ++index) {
    const ParamInfo& param = whole.params()[index];
    for (int64_t row = 0; row < param.rows; row += param.block_rows(), --blocks_left) {
      const int64_t rows = std::min(param.block_rows(), param.rows - row);
      const int64_t size = rows * param.row.size();
      const int64_t later_shards = masters - std::ssize(shards);
      const bool full = load + size / 2 > (load + elements_left) / (later_shards + 1);
      if (load > 0 && later_shards > 0 && (full || blocks_left == later_shards)) {
        shards.back().params = ParamLayout(std::exchange(params, {}));
        shards.emplace_back();
        load = 0;
      }
      if (row == 0 || load == 0) {
        shards.back().slices.push_back({index, row, param.offset + row * param.row.size()});
        params.emplace_back(param).rows = 0;
      }
      params.back().rows += rows;
      load += size;
      elements_left -= size;
    }
  }
  shards.back().params = ParamLayout(std::move(params));
  return shards;
}

}  // namespace fastnet::dist
