#include "fastnet/strategy/ps/remote_shards.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "fastnet/cluster/client.h"
#include "fastnet/cluster/messages.h"
#include "fastnet/strategy/parameters.h"
#include "fastnet/strategy/ps/shard_server.h"

namespace fastnet::training {
namespace {

constexpr cluster::MessageType<ShardCommand> kCommand{dist::Kind::shard_command, "shard command"};
constexpr cluster::MessageType<ShardAck> kAck{dist::Kind::ack, "acknowledgement"};
constexpr cluster::MessageType<std::string> kShardPart{dist::Kind::tensors, "part of a shard"};
constexpr cluster::MessageType<float> kShardNorm{dist::Kind::shard_norm, "norm of a shard"};

}  // namespace

void send_parts(cluster::Client& client, const optim::Optimizer& optimizer,
                const dist::Message& command) {
  const size_t count = kCommand.read(command).parts;
  Queue& queue = client.backend().device().main_queue();
  const std::vector<optim::Optimizer::Part> parts = optimizer.parts();
  for (size_t i = 0; i < count; ++i) {
    std::string bytes(parts[i].size * sizeof(float), '\0');
    queue.copy(bytes.data(), parts[i].data, bytes.size());
    queue.synchronize();
    client.send(kShardPart, bytes);
  }
}

RemoteShards::RemoteShards(cluster::Coordinator& coordinator, int masters, int workers,
                           std::vector<int> ranks)
    : coordinator_(coordinator),
      ranks_(ranks.empty() ? cluster::rank_range(1, masters) : std::move(ranks)),
      awaited_(workers),
      latest_(masters - 1),
      parts_(masters - 1) {}

void RemoteShards::send(const ShardCommand& command) {
  if (command.kind == ShardOp::assign) awaited_[command.worker] = static_cast<int>(latest_.size());
  for (const int rank : ranks_) coordinator_.send(rank, kCommand, command);
}

bool RemoteShards::poll() {
  bool heard = false;
  for (size_t server = 0; server < ranks_.size(); ++server) {
    const int rank = ranks_[server];
    while (std::optional<dist::Message> message = coordinator_.receive(rank)) {
      heard = true;
      if (kShardPart.matches(*message)) {
        parts_[server].push_back(kShardPart.read(*message));
      } else if (kShardNorm.matches(*message)) {
        norms_[server] = kShardNorm.read(*message);
      } else if (message->kind == dist::Kind::node_report) {
        node_reports_.emplace_back(static_cast<int>(server) + 1, std::move(*message));
      } else {
        latest_[server] = kAck.read(*message);
        --awaited_[latest_[server].worker];
      }
    }
    if (coordinator_[rank].gone)
      throw dist::PeerLost(fmt::format("master rank {} is lost, with its shard", rank));
  }
  return heard;
}

void RemoteShards::wait_for(const std::function<bool(size_t)>& answered) {
  size_t server = 0;
  const auto look = [&] {
    coordinator_.keep_alive();
    const bool heard = poll();
    while (server < latest_.size() && answered(server)) ++server;
    if (server == latest_.size()) return dist::Poll::done;
    return heard ? dist::Poll::progress : dist::Poll::transferring;
  };
  while (!latest_.empty() && !dist::poll_until(coordinator_.deadlines().worker, look)) {
    coordinator_.require_masters({ranks_[server]});
  }
}

RemoteShards::Parts RemoteShards::fetch(size_t parts) {
  send({.kind = ShardOp::send_parts, .parts = parts});
  wait_for([&](size_t server) { return parts_[server].size() >= parts; });
  return std::exchange(parts_, Parts(parts_.size()));
}

float RemoteShards::round_squared_norm(const std::function<float()>& own) {
  norms_.assign(latest_.size(), std::nullopt);
  send({.kind = ShardOp::send_norm});
  float sum = own();
  wait_for([this](size_t server) { return norms_[server].has_value(); });
  for (const std::optional<float>& norm : norms_) sum += *norm;
  return sum;
}

void run_shard_server(cluster::Client& client, const JobSpec& spec) {
  Backend& backend = client.backend();
  const CompileOptions compile = compile_options(spec.options.job.compute, backend);
  const Exchange exchange(spec, compile.precision);
  optim::Optimizer optimizer =
      make_optimizer(spec, exchange.shards()[dist::mpi::rank()].params, backend, compile.precision);
  receive_parameters(client, optimizer);
  const int buckets = cluster::kBucketCount.read(client.open_links());
  dist::Links& links = client.links();
  ShardServer shard(spec.workers(), exchange, buckets, backend, compile, links, optimizer);
  client.send(cluster::kReady);

  std::set<int> awaited;  // workers
  const auto acknowledge = [&](int worker) {
    if (!shard.has_gradient(worker)) return false;
    const ShardAck ack{worker, links.bytes_in(), links.bytes_out(), backend.device().peak_bytes()};
    client.send(kAck, ack);
    return true;
  };
  while (true) {
    client.wait_until([&] {
      std::erase_if(awaited, acknowledge);
      return client.has_next();
    });
    const dist::Message message = client.next();
    const ShardCommand command = kCommand.read(message);
    const int worker = command.worker;
    switch (command.kind) {
      case ShardOp::assign:
        shard.assign(worker, command.step);
        awaited.insert(worker);
        break;
      case ShardOp::apply:
        shard.apply(worker, command.step, command.squared_norm, command.tally.steps);
        break;
      case ShardOp::accumulate: shard.accumulate(worker, command.tally); break;
      case ShardOp::send_norm:
        client.send(kShardNorm, optimizer.round_squared_norm(backend.device().main_queue()));
        break;
      case ShardOp::end_round: shard.end_round(worker, command.step, command.squared_norm); break;
      case ShardOp::send_parts: send_parts(client, optimizer, message); break;
    }
  }
}

}  // namespace fastnet::training
