#include "fastnet/dist/scaling.h"

#include <algorithm>
#include <cmath>

namespace fastnet::dist {
namespace {

// The mean of the slowest of this many steps.
double slowest_step_seconds(const StepCosts& costs, int workers) {
  const double some_straggle = 1 - std::pow(1 - costs.straggler_probability, workers);
  return costs.compute_seconds * (1 + (costs.straggler_factor - 1) * some_straggle);
}

int node_count(const StepCosts& costs, int gpus) {
  return (gpus + costs.gpus_per_node - 1) / costs.gpus_per_node;
}

// A reduce-scatter and an all-gather among this many, on links of this speed.
double all_reduce_seconds(double bytes, int among, double bytes_per_second) {
  return 2.0 * (among - 1) / among * bytes / bytes_per_second;
}

}  // namespace

// Mean value analysis of a closed queueing network. A transfer takes its own link's time, and on
// top of that waits at the busiest master for the transfers that it finds there.
double async_rate(const StepCosts& costs, const Traffic& traffic, int workers) {
  constexpr int kMessagesInTurn = 4;  // the gradient, an acknowledgement, a command and the weights
  const double speed = costs.link_bytes_per_second / costs.gpus_per_node;
  const double alone_seconds = slowest_step_seconds(costs, 1) +
                               kMessagesInTurn * costs.latency_seconds +
                               (traffic.download + traffic.upload) / speed;
  const double down_seconds = traffic.busiest_download / speed;
  const double up_seconds = traffic.busiest_upload / speed;
  double rate = 0;
  double downloading = 0;  // the mean number of workers at that master
  double uploading = 0;
  for (int n = 1; n <= workers; ++n) {
    rate = n / (alone_seconds + downloading * down_seconds + uploading * up_seconds);
    downloading = rate * down_seconds * (1 + downloading);
    uploading = rate * up_seconds * (1 + uploading);
  }
  return rate;
}

double sync_rate(const StepCosts& costs, double gradient_bytes, int ranks) {
  // The all-reduce runs beside the backward pass, once the last layers' gradients are there. The
  // last of its four buckets cannot start until that pass has ended.
  constexpr double kShareOfStep = 0.5;
  constexpr double kShareOfBytes = 0.75;
  const int nodes = node_count(costs, ranks);
  const double reduce_seconds =
      all_reduce_seconds(gradient_bytes, nodes, costs.link_bytes_per_second) +
      all_reduce_seconds(gradient_bytes, std::min(ranks, costs.gpus_per_node),
                         costs.local_bytes_per_second) +
      2.0 * (nodes - 1) * costs.latency_seconds;
  const double hidden_seconds = costs.overlaps ? std::min(kShareOfBytes * reduce_seconds,
                                                          kShareOfStep * costs.compute_seconds)
                                               : 0;
  return ranks / (slowest_step_seconds(costs, ranks) + reduce_seconds - hidden_seconds);
}

double per_node_rate(const StepCosts& costs, double gradient_bytes, int workers) {
  constexpr int kMessagesInTurn = 5;  // seal, sums, reduced, update and weights
  const double cycle_seconds =
      slowest_step_seconds(costs, 1) + 2 * gradient_bytes / costs.local_bytes_per_second;
  const double exchange_seconds =
      all_reduce_seconds(gradient_bytes, node_count(costs, workers), costs.link_bytes_per_second) +
      kMessagesInTurn * costs.latency_seconds;
  // A node starts no batch once its sum has two for each worker, but those in hand still end.
  const double most_per_worker = 3 - 1.0 / std::min(workers, costs.gpus_per_node);
  return workers / std::max(cycle_seconds, exchange_seconds / most_per_worker);
}

}  // namespace fastnet::dist
