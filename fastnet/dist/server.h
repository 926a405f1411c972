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

// Update the weights with the gradient in this worker's slot.
struct Apply {
  int worker = 0;
  int64_t batch = 0;
  int64_t step = 0;       // the number of updates before this one
  int64_t staleness = 0;  // how many of them the worker had not seen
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
  int64_t step = 0;               // of the present weights
};

using Action = std::variant<Apply, Discard, Assignment>;
using Actions = std::vector<Action>;

struct ServerOptions {
  int workers = 1;
  int64_t last_step = 0;       // nothing is assigned that could take the run past it
  int64_t max_staleness = -1;  // negative means no cap
  int lookahead = 0;           // the most batches in Assignment::upcoming
};

class Server {
 public:
  enum class State {
    starting,
    idle,
    busy,
    silent,  // past its deadline; it may yet come back
    dead,
  };

  Server(const ServerOptions& options, const Ledger& ledger);

  // Nothing is assigned while a worker is still starting.
  Actions on_ready(int worker);
  Actions on_gradient(int worker);  // all of it has arrived
  Actions on_silence(int worker);
  Actions on_death(int worker);

  int64_t step() const { return step_; }
  Ledger ledger() const;  // batches that workers hold count as unfinished
  State state(int worker) const { return workers_[worker].state; }
  int count(State state) const;

 private:
  struct Worker {
    State state = State::starting;
    std::deque<int64_t> batches;  // the one that it computes, then those reserved for it
    int64_t saw_step = 0;
  };

  Actions lose(int worker, State state);
  void assign(int worker, Actions& actions);
  void assign_to_all(Actions& actions);
  std::optional<int64_t> take();
  std::optional<int64_t> steal();

  ServerOptions options_;
  std::vector<Worker> workers_;
  int64_t step_;
  int64_t next_;
  std::set<int64_t> returned_;  // assigned once, and now held by nobody
};

}  // namespace fastnet::dist
