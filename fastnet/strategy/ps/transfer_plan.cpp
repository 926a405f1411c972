#include "fastnet/strategy/ps/transfer_plan.h"

#include <algorithm>
#include <numeric>

namespace fastnet::training {
namespace {

constexpr size_t kAlignmentBytes = 512;

// Neighbours on both sides travel as one.
void append(std::vector<Move>& moves, Move move) {
  if (!moves.empty()) {
    Move& last = moves.back();
    if (last.worker_offset + last.bytes == move.worker_offset &&
        last.slot_offset + last.bytes == move.slot_offset) {
      last.bytes += move.bytes;
      return;
    }
  }
  moves.push_back(move);
}

size_t total_bytes(const std::vector<Move>& moves) {
  return std::accumulate(moves.begin(), moves.end(), size_t{0},
                         [](size_t sum, const Move& move) { return sum + move.bytes; });
}

// A slice of a shard whose gradient comes as factors.
struct Product {
  int index = 0;  // in the shard
  const Factors* factors = nullptr;
};

// The shard's trained parameters, where they are in the shard, and behind its state the factors.
ParamLayout slot_layout(const ParamLayout& shard, DType type,
                        const std::vector<Product>& products) {
  std::vector<ParamInfo> params = shard.params();
  const auto state_bytes = shard.bytes(type) - shard.byte_offset(shard.trained_size(), type);
  // State stays in the list, with no rows, so that parameters keep their numbers.
  for (ParamInfo& param : params) param.rows = param.is_state ? 0 : param.rows;
  params.push_back({.name = "state", .rows = static_cast<int64_t>(state_bytes / size_of(type))});
  for (const Product& product : products) {
    for (const Factor* factor : {&product.factors->x, &product.factors->dy}) {
      params.push_back(
          {.name = "factor", .rows = factor->tensor.rows, .row = factor->tensor.shape});
    }
  }
  return ParamLayout(std::move(params));
}

Value add_param(Program& program, int index, Tensor::Home home) {
  const ParamInfo& param = program.params.params()[index];
  program.tensors.push_back({.rows = param.rows, .shape = param.row, .home = home, .param = index});
  return {static_cast<int>(program.tensors.size()) - 1};
}

// The columns of dy that belong to a slice's rows of the weights.
Value own_columns(Program& program, Value dy, int64_t first, int64_t count) {
  if (count == program[dy].shape.size()) return dy;
  op::GatherTable table{std::vector<int32_t>(count + 1), std::vector<int32_t>(count)};
  std::iota(table.starts.begin(), table.starts.end(), 0);
  std::iota(table.sources.begin(), table.sources.end(), first);
  program.tensors.push_back({.rows = program[dy].rows, .shape = {static_cast<int>(count)}});
  const Value columns{static_cast<int>(program.tensors.size()) - 1};
  program.ops.push_back({op::Gather{std::make_shared<op::GatherTable>(std::move(table))},
                         {dy},
                         {columns},
                         "factors"});
  return columns;
}

void route_factors(const dist::Shard& shard, DType type, const std::vector<Product>& products,
                   TransferPlan& transfers) {
  Program program{.mode = Mode::train,
                  .batch_size = static_cast<int>(products.front().factors->x.tensor.rows),
                  .params = slot_layout(shard.params, type, products)};
  int next = static_cast<int>(shard.params.params().size()) + 1;
  const auto receive = [&](const Factor& factor) {
    const size_t offset = program.params.byte_offset(program.params.params()[next].offset, type);
    append(transfers.factors, {factor.offset, offset, factor.bytes});
    return add_param(program, next++, Tensor::Home::weights);
  };
  for (const Product& product : products) {
    const ParamInfo& slice = shard.params.params()[product.index];
    const Value x = receive(product.factors->x);
    const Value dy = own_columns(program, receive(product.factors->dy),
                                 shard.slices[product.index].first_row, slice.rows);
    const Value gradient = add_param(program, product.index, Tensor::Home::gradient);
    program.ops.push_back({op::DenseWgrad{}, {x, dy}, {gradient}, slice.name});
  }
  transfers.gradient_bytes = program.params.bytes(type);
  transfers.multiply = std::move(program);
}

}  // namespace

std::vector<Factors> find_factors(const Program& program, DType type) {
  std::vector<Factors> found;
  const auto factor = [&](Value value) {
    return Factor{value, program[value], 0, program[value].bytes(type)};
  };
  for (const Op& op : program.ops) {
    // A gradient that several layers add to is not one product.
    if (!op.is<op::DenseWgrad>()) continue;
    const Tensor& gradient = program[op.outputs[0]];
    if (gradient.home != Tensor::Home::gradient) continue;
    const Factors factors{gradient.param, factor(op.inputs[0]), factor(op.inputs[1])};
    if (factors.x.bytes + factors.dy.bytes < gradient.bytes(type)) found.push_back(factors);
  }
  std::ranges::sort(found, {}, &Factors::param);
  size_t end = program.params.bytes(type);
  for (Factors& factors : found) {
    for (Factor* each : {&factors.x, &factors.dy}) {
      each->offset = round_up(end, kAlignmentBytes);
      end = each->offset + each->bytes;
    }
  }
  return found;
}

size_t bytes_with_factors(const ParamLayout& params, DType type, std::span<const Factors> factors) {
  return factors.empty() ? params.bytes(type) : factors.back().dy.offset + factors.back().dy.bytes;
}

size_t TransferPlan::download_bytes() const {
  size_t bytes = 0;
  for (const PerBucket& bucket : buckets) bytes += total_bytes(bucket.weights);
  return bytes;
}

size_t TransferPlan::upload_bytes() const {
  size_t bytes = total_bytes(factors);
  for (const PerBucket& bucket : buckets) bytes += total_bytes(bucket.gradient);
  return bytes;
}

TransferPlan make_transfer_plan(const ParamLayout& whole, const dist::Shard& shard,
                                const std::vector<Bucket>& buckets, DType type,
                                std::span<const Factors> factors) {
  const size_t shard_bytes = shard.params.bytes(type);
  TransferPlan transfers{.buckets = std::vector<TransferPlan::PerBucket>(buckets.size()),
                         .weights_bytes = shard_bytes,
                         .gradient_bytes = shard_bytes};
  const std::vector<ParamInfo>& params = shard.params.params();
  std::vector<int> in_memory_order(params.size());
  std::iota(in_memory_order.begin(), in_memory_order.end(), 0);
  std::ranges::sort(in_memory_order, {}, [&params](int index) { return params[index].offset; });

  std::vector<Product> products;
  for (const int index : in_memory_order) {
    const ParamInfo& param = params[index];
    const dist::Shard::Slice& slice = shard.slices[index];
    const auto holder = std::ranges::upper_bound(buckets, slice.whole_offset, {}, &Bucket::end);
    TransferPlan::PerBucket& bucket = transfers.buckets[holder - buckets.begin()];
    const int64_t padded = round_up(param.size(), ParamLayout::kAlignment);
    if (bucket.weights.empty()) bucket.in_shard.begin = param.offset;
    bucket.in_shard.end = param.offset + padded;

    // A whole tensor takes the zeros behind it along, so that it touches the next.
    const int64_t size = param.rows == whole.params()[slice.param].rows ? padded : param.size();
    const Move move{whole.byte_offset(slice.whole_offset, type),
                    shard.params.byte_offset(param.offset, type),
                    size * (param.is_state ? sizeof(float) : size_of(type))};
    append(bucket.weights, move);
    const auto found = std::ranges::find(factors, slice.param, &Factors::param);
    if (found != factors.end() && found->x.bytes + found->dy.bytes < move.bytes) {
      products.push_back({index, &*found});
    } else {
      append(bucket.gradient, move);
    }
  }
  if (!products.empty()) route_factors(shard, type, products, transfers);
  return transfers;
}

}  // namespace fastnet::training
