#include "fastnet/strategy/parameters.h"

#include <cstring>

#include "fastnet/cluster/client.h"
#include "fastnet/cluster/messages.h"
#include "fastnet/core/upload.h"

namespace fastnet::training {
struct OptimizerPart {
  size_t part = 0;
  std::vector<float> values;
};

auto fields(cluster::Codec /*codec*/, cluster::Is<OptimizerPart> auto& m) {
  return std::tie(m.part, m.values);
}

namespace {

constexpr cluster::MessageType<OptimizerPart> kOptimizerPart{dist::Kind::tensors, "optimizer part"};
constexpr cluster::MessageType<optim::History> kHistory{dist::Kind::optimizer_history,
                                                        "optimizer history"};

int64_t part_size(const ParamLayout& params, const optim::Part& part) {
  return part.with_state ? params.size() : params.trained_size();
}

}  // namespace

Parameters::Parameters(const JobSpec& spec, cluster::Coordinator& coordinator, Backend& backend,
                       Precision precision)
    : spec_(spec),
      coordinator_(coordinator),
      device_(backend.device()),
      exchange_(spec, precision),
      remote_shards_(coordinator, spec.masters(), spec.workers()),
      optimizer_(make_optimizer(spec, exchange_.shards()[0].params, backend, precision)) {
  if (coordinator.size() > 1)
    coordinator.broadcast(cluster::kJobSpec, encode_job_spec(spec, precision));
}

int64_t Parameters::whole_size(size_t part) const {
  return part_size(spec_.network.params(), optimizer_.parts()[part]);
}

void Parameters::set(size_t part, const std::vector<float>& whole) {
  for (int rank = 0; rank < spec_.holders(); ++rank) {
    const dist::Shard& shard = exchange_.shards()[spec_.sync() ? 0 : rank];
    std::vector<float> values(part_size(shard.params, optimizer_.parts()[part]));
    shard.extract(whole, values);
    if (rank == 0) {
      upload(device_, optimizer_.parts()[part].data, values);
    } else {
      coordinator_.send(spec_.master_rank(rank), kOptimizerPart, {part, std::move(values)});
    }
  }
}

void Parameters::begin(const optim::History& history) {
  optimizer_.history() = history;
  for (int rank = 1; rank < spec_.holders(); ++rank)
    coordinator_.send(spec_.master_rank(rank), kHistory, history);
}

std::vector<float> Parameters::join(size_t part, std::span<const float> own,
                                    const RemoteShards::Parts& others) const {
  std::vector<float> whole(whole_size(part));
  exchange_.shards()[0].insert(own, whole);
  for (size_t server = 0; server < others.size(); ++server) {
    const std::string& bytes = others[server][part];
    std::vector<float> values(bytes.size() / sizeof(float));
    if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    exchange_.shards()[server + 1].insert(values, whole);
  }
  return whole;
}

optim::Optimizer make_optimizer(const JobSpec& spec, const ParamLayout& params, Backend& backend,
                                Precision precision) {
  return {backend,
          params,
          precision,
          spec.policy(),
          spec.gradient_streams(),
          spec.planned_steps(),
          &spec.network.params()};
}

void receive_parameters(cluster::Client& client, optim::Optimizer& optimizer) {
  dist::Message message = client.next();
  for (; kOptimizerPart.matches(message); message = client.next()) {
    const OptimizerPart received = kOptimizerPart.read(message);
    upload(client.backend().device(), optimizer.parts().at(received.part).data, received.values);
  }
  optimizer.history() = kHistory.read(message);
}

}  // namespace fastnet::training
