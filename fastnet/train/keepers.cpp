#include "fastnet/train/keepers.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "fastnet/train/parameters.h"
#include "fastnet/train/protocol.h"
#include "fastnet/train/slots.h"
#include "fastnet/train/uplink.h"

namespace fastnet {
namespace {

using dist::Kind;

void send_parts(Uplink& uplink, const optim::Optimizer& optimizer, size_t count) {
  Queue& queue = uplink.backend().device().main_queue();
  const std::vector<optim::Optimizer::Part> parts = optimizer.parts();
  for (size_t i = 0; i < count; ++i) {
    std::string bytes(parts[i].size * sizeof(float), '\0');
    queue.copy(bytes.data(), parts[i].data, bytes.size());
    queue.synchronize();
    uplink.send(Kind::tensors, std::move(bytes));
  }
}

}  // namespace

Keepers::Keepers(Crew& crew, const Plan& plan)
    : crew_(crew),
      awaited_(plan.workers()),
      latest_(plan.masters() - 1),
      parts_(plan.masters() - 1) {}

void Keepers::order(const Order& order) {
  if (order.kind == Order::Kind::deal) awaited_[order.worker] = static_cast<int>(latest_.size());
  for (int rank = 1; rank <= std::ssize(latest_); ++rank)
    crew_.tell(rank, Kind::work, encode(order));
}

bool Keepers::poll() {
  bool heard = false;
  for (int rank = 1; rank <= std::ssize(latest_); ++rank) {
    while (std::optional<dist::Message> message = crew_.receive(rank)) {
      heard = true;
      if (message->kind == Kind::tensors) {
        parts_[rank - 1].push_back(std::move(message->body));
      } else {
        latest_[rank - 1] = decode<Receipt>(message->body);
        --awaited_[latest_[rank - 1].worker];
      }
    }
    if (crew_[rank].gone) throw Error(fmt::format("master rank {} is lost, with its shard", rank));
  }
  return heard;
}

Keepers::Parts Keepers::fetch(size_t parts) {
  order({.kind = Order::Kind::send_parts, .parts = parts});
  const auto lacking = [parts](const auto& got) { return got.size() < parts; };
  dist::WatchClock clock;
  for (dist::Backoff backoff; std::ranges::any_of(parts_, lacking); backoff.pause(true)) {
    crew_.keep_alive();
    if (poll()) clock = {};
    if (clock.seconds() < crew_.deadlines().master) continue;
    const auto rank = static_cast<int>(std::ranges::find_if(parts_, lacking) - parts_.begin()) + 1;
    crew_[rank].silent = true;
    throw Error(fmt::format("master rank {} has been silent for {} s; see --master-timeout", rank,
                            crew_.deadlines().master));
  }
  return std::exchange(parts_, Parts(parts_.size()));
}

void run_keeper(Uplink& uplink, const Plan& plan) {
  Backend& backend = uplink.backend();
  const CompileOptions compile = compile_options(plan.options.job.compute, backend);
  const Exchange exchange(plan, compile.precision);
  optim::Optimizer optimizer =
      make_optimizer(plan, exchange.shards()[dist::mpi::rank()].params, backend, compile.precision);
  receive_parameters(uplink, optimizer);
  const int buckets = decode<int>(uplink.connect());
  dist::Links& links = uplink.links();
  Slots slots(plan, exchange, buckets, backend, compile, links, optimizer);
  uplink.send(Kind::ready);

  std::set<int> awaited;  // workers
  const auto acknowledge = [&](int worker) {
    if (!slots.has_gradient(worker)) return false;
    const Receipt receipt{worker, links.bytes_in(), links.bytes_out(),
                          backend.device().peak_bytes()};
    uplink.send(Kind::receipt, encode(receipt));
    return true;
  };
  while (true) {
    uplink.wait_until([&] {
      std::erase_if(awaited, acknowledge);
      return uplink.has_next();
    });
    const auto order = decode<Order>(uplink.next().body);
    if (order.kind == Order::Kind::deal) {
      slots.deal(order.worker, order.step);
      awaited.insert(order.worker);
    } else if (order.kind == Order::Kind::apply) {
      slots.apply(order.worker, order.step, order.squared_norm);
    } else {
      send_parts(uplink, optimizer, order.parts);
    }
  }
}

}  // namespace fastnet
