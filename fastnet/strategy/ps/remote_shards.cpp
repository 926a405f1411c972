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

void send_parts(cluster::Client& client, const optim::Optimizer& optimizer, size_t count) {
  Queue& queue = client.backend().device().main_queue();
  const std::vector<optim::Optimizer::Part> parts = optimizer.parts();
  for (size_t i = 0; i < count; ++i) {
    std::string bytes(parts[i].size * sizeof(float), '\0');
    queue.copy(bytes.data(), parts[i].data, bytes.size());
    queue.synchronize();
    client.send(kShardPart, bytes);
  }
}

}  // namespace

RemoteShards::RemoteShards(cluster::Coordinator& coordinator, int masters, int workers)
    : coordinator_(coordinator), awaited_(workers), latest_(masters - 1), parts_(masters - 1) {}

void RemoteShards::send(const ShardCommand& command) {
  if (command.kind == ShardOp::assign) awaited_[command.worker] = static_cast<int>(latest_.size());
  for (int rank = 1; rank <= std::ssize(latest_); ++rank)
    coordinator_.send(rank, kCommand, command);
}

bool RemoteShards::poll() {
  bool heard = false;
  for (int rank = 1; rank <= std::ssize(latest_); ++rank) {
    while (std::optional<dist::Message> message = coordinator_.receive(rank)) {
      heard = true;
      if (kShardPart.matches(*message)) {
        parts_[rank - 1].push_back(kShardPart.read(*message));
      } else {
        latest_[rank - 1] = kAck.read(*message);
        --awaited_[latest_[rank - 1].worker];
      }
    }
    if (coordinator_[rank].gone)
      throw dist::PeerLost(fmt::format("master rank {} is lost, with its shard", rank));
  }
  return heard;
}

RemoteShards::Parts RemoteShards::fetch(size_t parts) {
  send({.kind = ShardOp::send_parts, .parts = parts});
  const auto lacking = [parts](const auto& got) { return got.size() < parts; };
  const auto look = [&] {
    coordinator_.keep_alive();
    const bool heard = poll();
    if (std::ranges::none_of(parts_, lacking)) return dist::Poll::done;
    return heard ? dist::Poll::progress : dist::Poll::transferring;
  };
  while (!parts_.empty() && !dist::poll_until(coordinator_.deadlines().worker, look)) {
    coordinator_.require_masters(cluster::rank_range(1, static_cast<int>(parts_.size()) + 1));
  }
  return std::exchange(parts_, Parts(parts_.size()));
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
    const ShardCommand command = client.receive(kCommand);
    if (command.kind == ShardOp::assign) {
      shard.assign(command.worker, command.step);
      awaited.insert(command.worker);
    } else if (command.kind == ShardOp::apply) {
      shard.apply(command.worker, command.step, command.squared_norm);
    } else {
      send_parts(client, optimizer, command.parts);
    }
  }
}

}  // namespace fastnet::training
