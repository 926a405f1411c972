#include "fastnet/dist/server.h"

#include <algorithm>
#include <utility>

namespace fastnet::dist {

Server::Server(const ServerOptions& options, const Ledger& ledger)
    : options_(options),
      workers_(options.workers),
      step_(ledger.step()),
      next_(ledger.next),
      steps_in_round_(options.steps_in_round),
      returned_(ledger.unfinished.begin(), ledger.unfinished.end()) {}

Actions Server::on_ready(int worker) {
  State& state = workers_[worker].state;
  if (state == State::starting || state == State::silent) state = State::idle;
  Actions actions;
  assign_to_all(actions);
  return actions;
}

Actions Server::on_gradient(int worker) {
  Worker& sender = workers_[worker];
  if (sender.state != State::busy) {
    Actions actions = on_ready(worker);
    actions.insert(actions.begin(), Discard{worker});
    return actions;
  }
  const auto rest = sender.batches.begin() + std::exchange(sender.computing, 0);
  const std::vector<int64_t> batches(sender.batches.begin(), rest);
  sender.batches.erase(sender.batches.begin(), rest);
  const int64_t staleness = updates_ - sender.saw_updates;
  sender.state = State::idle;

  Actions actions;
  if (options_.max_staleness < 0 || staleness <= options_.max_staleness) {
    Apply apply{worker, batches.front(), step_, staleness, std::ssize(batches)};
    step_ += apply.batches;
    steps_in_round_ += apply.batches;
    if (options_.quorum > 0) sender.state = State::waiting;
    apply.ends_round = round_is_full();
    if (apply.ends_round) end_round();
    actions.emplace_back(apply);
    if (sender.state == State::idle) assign(worker, actions);
  } else {
    actions.emplace_back(Discard{worker});
    assign(worker, actions);  // first, so that a faster worker gets the batch
    returned_.insert(batches.begin(), batches.end());
  }
  assign_to_all(actions);
  return actions;
}

Actions Server::grant(const std::vector<int64_t>& batches) {
  returned_.insert(batches.begin(), batches.end());
  Actions actions;
  assign_to_all(actions);
  return actions;
}

std::vector<int64_t> Server::withdraw() {
  const std::set<int64_t> batches = std::exchange(returned_, {});
  return {batches.begin(), batches.end()};
}

Actions Server::on_round_ended() {
  end_round();
  Actions actions;
  assign_to_all(actions);
  return actions;
}

bool Server::round_stalled() const {
  return count(State::waiting) > 0 && count(State::busy) == 0 && step_ < options_.last_step;
}

bool Server::only_stragglers_left() const {
  const int reported = count(State::waiting);
  return reported > 0 && 2 * reported >= awaited() && count(State::busy) > 0;
}

int Server::awaited() const {
  return static_cast<int>(std::ranges::count_if(workers_, [this](const Worker& worker) {
    if (worker.state == State::busy) return options_.awaits_stale || worker.saw_updates == updates_;
    return worker.state == State::idle || worker.state == State::waiting;
  }));
}

bool Server::round_is_full() const {
  if (step_ == options_.planned_steps || steps_in_round_ >= options_.steps_per_update) return true;
  constexpr double kRounding = 1e-9;  // 0.7 * 10 is above 7
  return options_.quorum > 0 && count(State::waiting) >= options_.quorum * awaited() - kRounding;
}

void Server::end_round() {
  ++updates_;
  steps_in_round_ = 0;
  for (Worker& worker : workers_) {
    if (worker.state == State::waiting) worker.state = State::idle;
  }
}

Actions Server::on_silence(int worker) { return lose(worker, State::silent); }

Actions Server::on_death(int worker) { return lose(worker, State::dead); }

Ledger Server::ledger() const {
  std::set<int64_t> unfinished = returned_;
  for (const Worker& worker : workers_) {
    unfinished.insert(worker.batches.begin(), worker.batches.end());
  }
  return {next_, {unfinished.begin(), unfinished.end()}};
}

int Server::count(State state) const {
  return static_cast<int>(std::ranges::count(workers_, state, &Worker::state));
}

Actions Server::lose(int worker, State state) {
  Worker& lost = workers_[worker];
  if (lost.state != State::dead) lost.state = state;
  returned_.insert(lost.batches.begin(), lost.batches.end());
  lost.batches.clear();
  lost.computing = 0;
  Actions actions;
  assign_to_all(actions);
  return actions;
}

void Server::assign(int worker, Actions& actions) {
  Worker& taker = workers_[worker];
  const int64_t wanted = options_.batches_per_gradient;
  while (std::ssize(taker.batches) < wanted + options_.lookahead) {
    std::optional<int64_t> batch = take();
    taker.computing = std::ssize(taker.batches);  // so that it does not steal from itself
    if (!batch && taker.computing < wanted) batch = steal();
    if (!batch) break;
    taker.batches.push_back(*batch);
  }
  if (taker.batches.empty()) return;
  taker.state = State::busy;
  taker.computing = std::min(wanted, std::ssize(taker.batches));
  taker.saw_updates = updates_;
  actions.emplace_back(Assignment{worker,
                                  taker.batches.front(),
                                  {taker.batches.begin() + 1, taker.batches.end()},
                                  step_,
                                  taker.computing});
}

void Server::assign_to_all(Actions& actions) {
  if (count(State::starting) > 0) return;
  for (int worker = 0; worker < options_.workers; ++worker) {
    if (workers_[worker].state == State::idle) assign(worker, actions);
  }
}

std::optional<int64_t> Server::take() {
  const int64_t applied_or_held = next_ - std::ssize(returned_);
  if (options_.only_granted ? returned_.empty() : applied_or_held >= options_.last_step)
    return std::nullopt;
  if (returned_.empty()) return next_++;
  return returned_.extract(returned_.begin()).value();
}

// Near the end, a batch that is only reserved goes to whoever is free.
std::optional<int64_t> Server::steal() {
  const auto spare = [](const Worker& worker) {
    return std::ssize(worker.batches) - std::max<int64_t>(1, worker.computing);
  };
  Worker& richest = *std::ranges::max_element(workers_, {}, spare);
  if (spare(richest) < 1) return std::nullopt;
  const int64_t batch = richest.batches.back();
  richest.batches.pop_back();
  return batch;
}

}  // namespace fastnet::dist
