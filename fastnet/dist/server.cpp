#include "fastnet/dist/server.h"

#include <algorithm>

namespace fastnet::dist {

Server::Server(const ServerOptions& options, const Ledger& ledger)
    : options_(options),
      workers_(options.workers),
      step_(ledger.step()),
      next_(ledger.next),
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
  const int64_t batch = sender.batches.front();
  const int64_t staleness = step_ - sender.saw_step;
  sender.batches.pop_front();
  sender.state = State::idle;

  Actions actions;
  if (options_.max_staleness < 0 || staleness <= options_.max_staleness) {
    actions.emplace_back(Apply{worker, batch, step_++, staleness});
    assign(worker, actions);
  } else {
    actions.emplace_back(Discard{worker});
    assign(worker, actions);  // first, so that a faster worker gets the batch
    returned_.insert(batch);
  }
  assign_to_all(actions);
  return actions;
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
  Actions actions;
  assign_to_all(actions);
  return actions;
}

void Server::assign(int worker, Actions& actions) {
  Worker& taker = workers_[worker];
  while (std::ssize(taker.batches) <= options_.lookahead) {
    std::optional<int64_t> batch = take();
    if (!batch && taker.batches.empty()) batch = steal();
    if (!batch) break;
    taker.batches.push_back(*batch);
  }
  if (taker.batches.empty()) return;
  taker.state = State::busy;
  taker.saw_step = step_;
  actions.emplace_back(Assignment{
      worker, taker.batches.front(), {taker.batches.begin() + 1, taker.batches.end()}, step_});
}

void Server::assign_to_all(Actions& actions) {
  if (count(State::starting) > 0) return;
  for (int worker = 0; worker < options_.workers; ++worker) {
    if (workers_[worker].state == State::idle) assign(worker, actions);
  }
}

std::optional<int64_t> Server::take() {
  const int64_t applied_or_held = next_ - std::ssize(returned_);
  if (applied_or_held >= options_.last_step) return std::nullopt;
  if (returned_.empty()) return next_++;
  return returned_.extract(returned_.begin()).value();
}

// Near the end, a batch that is only reserved goes to whoever is free.
std::optional<int64_t> Server::steal() {
  const auto held = [](const Worker& worker) { return worker.batches.size(); };
  std::deque<int64_t>& longest = std::ranges::max_element(workers_, {}, held)->batches;
  if (longest.size() < 2) return std::nullopt;
  const int64_t batch = longest.back();
  longest.pop_back();
  return batch;
}

}  // namespace fastnet::dist
