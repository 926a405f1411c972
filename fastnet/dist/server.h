#pragma once

// The parameter server's decisions, as a state machine: an event goes in and actions come out.
// It has no clock, threads or MPI, so a seeded simulator can drive it.
//
// The batches of a run are numbered from 0, across epochs. Each is applied exactly once.

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <variant>
#include <vector>

namespace fastnet::dist {

// Which batches have been applied: all below `next`, but for the unfinished.
struct Ledger {
  int64_t next = 0;
  std::vector<int64_t> unfinished;  // ascending

  int64_t step() const { return next - std::ssize(unfinished); }
  bool operator==(const Ledger&) const = default;
};

// Add the gradient in this worker's slot to the round, which is what one update averages.
struct Apply {
  int worker = 0;
  int64_t batch = 0;       // the first of its batches
  int64_t step = 0;        // the number of batches applied before it
  int64_t staleness = 0;   // the updates that the worker had not seen
  int64_t batches = 1;     // that it is the mean of
  bool ends_round = true;  // then update the weights
};

// Drop the gradient: it is too stale, or its batch has gone to another worker.
struct Discard {
  int worker = 0;
};

// Send the worker the present weights and a batch.
struct Assignment {
  int worker = 0;
  int64_t batch = 0;
  std::vector<int64_t> upcoming;  // what it will probably get next, and may start to load
  int64_t step = 0;               // the number of batches applied so far
  int64_t batches = 1;            // to average: `batch`, and then the first of `upcoming`
};

using Action = std::variant<Apply, Discard, Assignment>;
using Actions = std::vector<Action>;

struct ServerOptions {
  int workers = 1;
  int64_t last_step = 0;       // nothing is assigned that could take the run past it
  int64_t max_staleness = -1;  // negative means no cap
  int lookahead = 0;           // the most batches that are reserved for a worker

  int64_t batches_per_gradient = 1;
  int64_t steps_per_update = 1;  // a round ends when it holds this many
  int64_t steps_in_round = 0;    // at the start
  int64_t planned_steps = -1;    // and so it does at the end of the run
  // With a quorum, workers wait for the update, and a round ends once this share has reported.
  double quorum = 0;
  bool awaits_stale = true;   // whether a worker that has missed one round counts in the next
  bool only_granted = false;  // it has no batches of its own; see Server::grant()
};

class Server {
 public:
  enum class State {
    starting,
    idle,
    busy,
    silent,  // past its deadline; it may yet come back
    dead,
    waiting,  // for the update that its gradient is part of
  };

  Server(const ServerOptions& options, const Ledger& ledger);

  // Nothing is assigned while a worker is still starting.
  Actions on_ready(int worker);
  Actions on_gradient(int worker);  // all of it has arrived
  Actions on_silence(int worker);
  Actions on_death(int worker);
  // A node's server gets its batches from rank 0, and gives back those that no worker holds.
  Actions grant(const std::vector<int64_t>& batches);
  std::vector<int64_t> withdraw();
  // The caller has updated the weights with a round that was not full.
  Actions on_round_ended();

  // Whether no more gradients will come until the round is ended.
  bool round_stalled() const;
  // Whether at least half of the workers that the round awaits have reported.
  bool only_stragglers_left() const;
  int64_t updates() const { return updates_; }  // since the start

  int64_t step() const { return step_; }
  Ledger ledger() const;  // batches that workers hold count as unfinished
  State state(int worker) const { return workers_[worker].state; }
  int count(State state) const;

 private:
  struct Worker {
    State state = State::starting;
    std::deque<int64_t> batches;  // those that it computes, then those reserved for it
    int64_t computing = 0;
    int64_t saw_updates = 0;
  };

  int awaited() const;
  bool round_is_full() const;
  void end_round();
  Actions lose(int worker, State state);
  void assign(int worker, Actions& actions);
  void assign_to_all(Actions& actions);
  std::optional<int64_t> take();
  std::optional<int64_t> steal();

  ServerOptions options_;
  std::vector<Worker> workers_;
  int64_t step_;
  int64_t next_;
  int64_t steps_in_round_;
  int64_t updates_ = 0;
  std::set<int64_t> returned_;  // assigned once, and now held by nobody
};

}  // namespace fastnet::dist
