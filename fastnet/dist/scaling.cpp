#include "fastnet/dist/scaling.h"

#include <algorithm>

namespace fastnet::dist {

// Mean value analysis of a closed queueing network. A transfer takes its own link's time, and on
// top of that waits at the busiest master for the transfers that it finds there.
double async_rate(const StepCosts& costs, const Traffic& traffic, int workers) {
  constexpr int kMessagesInTurn = 4;  // the gradient, an acknowledgement, a command and the weights
  const double speed = costs.link_bytes_per_second;
  const double alone_seconds = costs.compute_seconds + kMessagesInTurn * costs.latency_seconds +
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
  // The all-reduce runs beside the backward pass, once the last layers' gradients are there.
  constexpr double kHiddenShare = 0.5;
  const double hops = 2.0 * (ranks - 1);
  const double reduce_seconds =
      hops * (gradient_bytes / ranks / costs.link_bytes_per_second + costs.latency_seconds);
  const double hidden_seconds = std::min(reduce_seconds, kHiddenShare * costs.compute_seconds);
  return ranks / (costs.compute_seconds + reduce_seconds - hidden_seconds);
}

}  // namespace fastnet::dist
