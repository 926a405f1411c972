#include "fastnet/dist/node_ledger.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/core/shape.h"

namespace fastnet::dist {

NodeLedger::NodeLedger(const Options& options, const Ledger& ledger)
    : last_step_(options.last_step),
      batches_per_worker_(options.batches_per_worker),
      step_(ledger.step()),
      next_(ledger.next),
      returned_(ledger.unfinished.begin(), ledger.unfinished.end()) {
  for (const int workers : options.workers) nodes_.push_back({.workers = workers});
}

std::vector<int64_t> NodeLedger::grant(int node) {
  Node& taker = nodes_[node];
  if (taker.workers == 0) return {};
  // Near the end a node gets only its share, so that a slow one does not sit on the last batches.
  const int64_t left = std::max<int64_t>(0, last_step_ - step_ - added());
  const int64_t wanted = std::min(taker.workers * batches_per_worker_,
                                  ceil_div<int64_t>(left * taker.workers, workers()));
  std::vector<int64_t> batches;
  while (std::ssize(taker.held) < wanted && next_ - std::ssize(returned_) < last_step_) {
    batches.push_back(returned_.empty() ? next_++ : returned_.extract(returned_.begin()).value());
    taker.held.insert(batches.back());
  }
  return batches;
}

void NodeLedger::release(int node, int64_t batch) {
  if (nodes_[node].held.erase(batch) == 1) return;
  throw Error(fmt::format("node {} has reported batch {}, which it does not hold", node, batch));
}

void NodeLedger::on_added(int node, std::span<const int64_t> batches) {
  for (const int64_t batch : batches) {
    release(node, batch);
    nodes_[node].added.push_back(batch);
  }
}

void NodeLedger::on_returned(int node, std::span<const int64_t> batches) {
  for (const int64_t batch : batches) {
    release(node, batch);
    returned_.insert(batch);
  }
}

void NodeLedger::on_applied(int node, int64_t batches) {
  std::deque<int64_t>& added = nodes_[node].added;
  added.erase(added.begin(), added.begin() + batches);
  step_ += batches;
}

int64_t NodeLedger::added() const {
  int64_t count = 0;
  for (const Node& node : nodes_) count += std::ssize(node.added);
  return count;
}

int NodeLedger::workers() const {
  int count = 0;
  for (const Node& node : nodes_) count += node.workers;
  return count;
}

Ledger NodeLedger::ledger() const {
  std::set<int64_t> unfinished = returned_;
  for (const Node& node : nodes_) {
    unfinished.insert(node.held.begin(), node.held.end());
    unfinished.insert(node.added.begin(), node.added.end());
  }
  return {next_, {unfinished.begin(), unfinished.end()}};
}

}  // namespace fastnet::dist
