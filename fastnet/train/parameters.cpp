#include "fastnet/train/parameters.h"

#include <cstring>

#include "fastnet/train/protocol.h"
#include "fastnet/train/uplink.h"

namespace fastnet {
namespace {

using dist::Kind;

// Only the weights include untrained state.
int64_t part_size(const ParamLayout& params, size_t part) {
  return part == 0 ? params.size() : params.trained_size();
}

}  // namespace

Parameters::Parameters(const Plan& plan, Crew& crew, Precision precision)
    : plan_(plan),
      crew_(crew),
      exchange_(plan, precision),
      keepers_(crew, plan),
      optimizer_(make_optimizer(plan, exchange_.shards()[0].params, crew.backend(), precision)) {
  if (crew.size() > 1) crew.tell_all(Kind::plan, encode_plan(plan, precision));
}

int64_t Parameters::whole_size(size_t part) const {
  return part_size(plan_.network.params(), part);
}

void Parameters::set(size_t part, const std::vector<float>& whole) {
  for (int rank = 0; rank < plan_.holders(); ++rank) {
    const dist::Shard& shard = exchange_.shards()[plan_.sync() ? 0 : rank];
    std::vector<float> values(part_size(shard.params, part));
    shard.extract(whole, values);
    if (rank == 0) {
      upload(crew_.backend().device(), optimizer_.parts()[part].data, values);
      continue;
    }
    std::string body = encode(part);
    body.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
    crew_.tell(rank, Kind::tensors, std::move(body));
  }
}

void Parameters::begin(const optim::History& history) {
  optimizer_.history() = history;
  for (int rank = 1; rank < plan_.holders(); ++rank) crew_.tell(rank, Kind::plan, encode(history));
}

std::vector<float> Parameters::join(size_t part, std::span<const float> own,
                                    const Keepers::Parts& others) const {
  std::vector<float> whole(whole_size(part));
  exchange_.shards()[0].insert(own, whole);
  for (size_t keeper = 0; keeper < others.size(); ++keeper) {
    const std::string& bytes = others[keeper][part];
    std::vector<float> values(bytes.size() / sizeof(float));
    if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    exchange_.shards()[keeper + 1].insert(values, whole);
  }
  return whole;
}

optim::Optimizer make_optimizer(const Plan& plan, const ParamLayout& params, Backend& backend,
                                Precision precision) {
  const int streams = plan.gradient_streams();
  const optim::Policy policy = optim::choose_policy(plan.options.policy, streams);
  return {backend, params, precision, policy, streams, plan.planned_steps()};
}

void receive_parameters(Uplink& uplink, optim::Optimizer& optimizer) {
  Queue& queue = uplink.backend().device().main_queue();
  dist::Message message = uplink.next();
  for (; message.kind == Kind::tensors; message = uplink.next()) {
    const std::string_view values = std::string_view(message.body).substr(sizeof(size_t));
    queue.copy(optimizer.parts()[decode<size_t>(message.body)].data, values.data(), values.size());
    queue.synchronize();
  }
  optimizer.history() = decode<optim::History>(message.body);
}

void upload(Device& device, float* to, std::span<const float> values) {
  device.main_queue().copy(to, values.data(), values.size_bytes());
  device.main_queue().synchronize();
}

}  // namespace fastnet
