#include "fastnet/strategy/nodes/node_master.h"

#include <cmath>
#include <utility>

#include "fastnet/core/log.h"

namespace fastnet::training {
namespace {

using State = dist::Server::State;

dist::Server make_server(const JobSpec& spec) {
  return {{.workers = static_cast<int>(node_workers(spec, dist::mpi::rank()).size()),
           .lookahead = data::DataLoader::kLookahead,
           .batches_per_gradient = spec.batches_per_gradient(),
           .only_granted = true},
          {}};
}

dist::Piece in_slot(const dist::PipeEnd& end, const Move& move) {
  return {end.slot() + move.slot_offset, move.slot_offset, move.bytes};
}

}  // namespace

std::vector<int> node_workers(const JobSpec& spec, int master) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(spec.node_masters); ++rank) {
    if (rank != master && spec.node_masters[rank] == master) ranks.push_back(rank);
  }
  return ranks;
}

NodeMaster::NodeMaster(const JobSpec& spec, const Exchange& exchange, Backend& backend,
                       Precision precision, int buckets, dist::Links& links,
                       optim::Optimizer& optimizer, const Deadlines& deadlines)
    : spec_(spec),
      device_(backend.device()),
      links_(links),
      optimizer_(optimizer),
      deadlines_(deadlines),
      transfers_(Exchange::with_workers(spec, precision).transfer_plan(0, false, buckets)),
      server_(make_server(spec)),
      sum_(backend, spec.network.params(), precision),
      exchange_(spec, exchange, device_, precision, links, optimizer),
      written_(device_.make_event()) {
  for (const int rank : node_workers(spec, dist::mpi::rank()))
    workers_.emplace_back(rank, links[rank]);
  exchange_.gather_weights();
}

void NodeMaster::obey(const NodeCommand& command) {
  switch (command.op) {
    case NodeCommand::Op::grant:
      counts_.granted += std::ssize(command.batches);
      perform(server_.grant(command.batches));
      break;
    case NodeCommand::Op::seal:
      exchange_.scatter(sum_);
      sealed_gradients_ = std::exchange(open_gradients_, 0);
      ++seals_;
      break;
    case NodeCommand::Op::update: {
      optim::Tally& round = optimizer_.history().round;
      round = {round.steps + command.tally.steps, round.samples + command.tally.samples};
      const auto samples = static_cast<float>(std::max<int64_t>(1, round.samples));
      optimizer_.end_round(0, command.step, command.squared_norm / samples / samples,
                           device_.main_queue());
      exchange_.gather_weights();
      break;
    }
    case NodeCommand::Op::stop: counts_.stopped = true; break;
  }
}

std::optional<NodeReport> NodeMaster::poll() {
  for (int shard = 0; shard < spec_.masters(); ++shard) {
    const dist::Link* link = links_.find(spec_.master_rank(shard));
    if (link != nullptr && !link->failure().empty())
      throw dist::PeerLost("master " + link->failure());
  }
  NodeReport report;
  exchange_.poll();
  for (size_t i = 0; i < workers_.size() && report.batches.empty(); ++i) {
    turn_ = (turn_ + 1) % static_cast<int>(workers_.size());
    poll_worker(turn_, report);
  }
  for (Worker& worker : workers_) {
    if (worker.next && may_start(worker)) start(worker);
  }
  if (const std::optional<float> squared_norm = exchange_.reduce()) {
    report.reduced = sealed_gradients_;
    report.squared_norm = *squared_norm;
  }
  report.status = status();
  if (report.status.workers == 0) report.returned = server_.withdraw();
  const bool changed = std::exchange(reported_, report.status) != report.status;
  if (!changed && report.batches.empty() && !report.reduced && report.returned.empty())
    return std::nullopt;

  for (size_t i = 0; i < workers_.size(); ++i) {
    if (server_.state(static_cast<int>(i)) == State::silent)
      report.silent.push_back(workers_[i].channel.peer());
  }
  report.traffic = {0, links_.bytes_in(), links_.bytes_out(), device_.peak_bytes()};
  return report;
}

void NodeMaster::poll_worker(int index, NodeReport& report) {
  if (server_.state(index) == State::dead) return;
  dist::Actions actions;
  try {
    actions = listen(index);
  } catch (const dist::PeerLost&) {
    workers_[index].next.reset();  // rank 0 notices the death too, and names it
    actions = server_.on_death(index);
  }
  perform(actions, &report);
}

dist::Actions NodeMaster::listen(int index) {
  Worker& worker = workers_[index];
  if (!worker.link.failure().empty()) throw dist::PeerLost(worker.link.failure());
  const std::optional<dist::Message> message = worker.channel.receive();
  const bool ready = message && cluster::kReady.matches(*message);
  if (message && !ready) worker.stats = cluster::kStepStats.read(*message);
  if (!ready && !(worker.stats && worker.link.settled())) return check_deadline(index);
  if (server_.state(index) == State::silent)
    log::info("worker rank {} is back", worker.channel.peer());
  if (ready) return server_.on_ready(index);

  const int64_t cap = spec_.options.max_staleness;
  if (cap < 0 || seals_ - worker.version <= cap) return server_.on_gradient(index);
  perform(server_.on_silence(index));  // which takes its batches back, so its gradient is dropped
  return server_.on_gradient(index);
}

dist::Actions NodeMaster::check_deadline(int index) {
  const Worker& worker = workers_[index];
  const State state = server_.state(index);
  const bool busy = state == State::busy && !worker.next;
  if (state != State::starting && !busy) return {};
  const double allowed =
      busy ? static_cast<double>(worker.batches.size()) * deadlines_.worker : deadlines_.startup;
  if (clock_.seconds() - worker.assigned_at < allowed) return {};
  log::warn("worker rank {} has been silent for {} s ({}); going on without it",
            worker.channel.peer(), allowed, busy ? "--worker-timeout" : "--startup-timeout");
  return server_.on_silence(index);
}

void NodeMaster::perform(const dist::Actions& actions, NodeReport* report) {
  for (const dist::Action& action : actions) {
    if (const auto* assignment = std::get_if<dist::Assignment>(&action)) {
      workers_[assignment->worker].next = *assignment;
    } else if (const auto* apply = std::get_if<dist::Apply>(&action)) {
      add_gradient(workers_[apply->worker], *report);
    } else {
      workers_[std::get<dist::Discard>(action).worker].stats.reset();
      ++counts_.discarded;
    }
  }
}

void NodeMaster::add_gradient(Worker& worker, NodeReport& report) {
  report.stats = std::exchange(worker.stats, std::nullopt).value();
  report.batches = worker.batches;
  report.rank = worker.channel.peer();
  report.staleness = seals_ - worker.version;
  if (std::isfinite(report.stats.report.squared_norm))
    sum_.add(worker.link.in().slot(), report.stats.samples);
  ++open_gradients_;
  if (optimizer_.policy().quorum > 0) worker.needs_version = seals_ + 1;
}

// Where the links are slower than the workers, this keeps rounds from growing without bound.
bool NodeMaster::may_start(const Worker& worker) const {
  constexpr int64_t kMostRoundsInASum = 2;
  const bool backlog =
      exchange_.busy() && open_gradients_ >= kMostRoundsInASum * std::ssize(workers_);
  return !counts_.stopped && !backlog && exchange_.version() >= worker.needs_version;
}

void NodeMaster::start(Worker& worker) {
  const dist::Assignment assignment = std::exchange(worker.next, std::nullopt).value();
  worker.batches = {assignment.batch};
  worker.batches.insert(worker.batches.end(), assignment.upcoming.begin(),
                        assignment.upcoming.begin() + (assignment.batches - 1));
  worker.assigned_at = clock_.seconds();
  try {
    worker.channel.send(cluster::kAssignment.kind, cluster::encode(assignment));
  } catch (const dist::PeerLost&) {
    return;  // listen() meets the same fault
  }
  Queue& queue = device_.main_queue();
  dist::Link& link = worker.link;
  if (std::exchange(worker.version, exchange_.version()) != exchange_.version()) {
    queue.copy(link.out().slot(), exchange_.weights(), transfers_.weights_bytes);
  }
  queue.record(*written_);  // by which time its last gradient has been read, too
  for (const TransferPlan::PerBucket& bucket : transfers_.buckets) {
    for (const Move& move : bucket.weights) link.send(in_slot(link.out(), move), *written_);
  }
  for (size_t b = transfers_.buckets.size(); b-- > 0;) {
    for (const Move& move : transfers_.buckets[b].gradient) link.expect(in_slot(link.in(), move));
  }
}

NodeStatus NodeMaster::status() const {
  NodeStatus now = counts_;
  now.started = server_.count(State::starting) == 0;
  now.workers =
      static_cast<int>(workers_.size()) - server_.count(State::dead) - server_.count(State::silent);
  now.version = exchange_.version();
  for (size_t i = 0; i < workers_.size(); ++i) {
    if (server_.state(static_cast<int>(i)) == State::busy && !workers_[i].next) ++now.computing;
  }
  return now;
}

}  // namespace fastnet::training
