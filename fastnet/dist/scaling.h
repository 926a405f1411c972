#pragma once

// A small model of how throughput grows with the number of GPUs. It takes each host to have one
// full-duplex link, which its GPUs share, and the network between the links to be no limit.

namespace fastnet::dist {

struct StepCosts {
  double compute_seconds = 0;  // a single process's step
  double link_bytes_per_second = 0;
  double latency_seconds = 0;  // of one message
  int gpus_per_node = 1;
  double local_bytes_per_second = 200e9;  // between two GPUs of a node, as over NVLink
  // Each step of each worker, independently, takes this many times as long with this probability.
  double straggler_factor = 1;
  double straggler_probability = 0;
  bool overlaps = true;  // whether an all-reduce can run beside the backward pass, as on a GPU
};

// The bytes of one asynchronous step.
struct Traffic {
  double download = 0;  // a worker's, from all masters
  double upload = 0;
  double busiest_download = 0;  // the largest share of one master
  double busiest_upload = 0;
};

// Steps per second. A worker downloads, computes and uploads in turn.
double async_rate(const StepCosts& costs, const Traffic& traffic, int workers);
// Workers' batches per second, with a ring all-reduce of `gradient_bytes`.
double sync_rate(const StepCosts& costs, double gradient_bytes, int ranks);
// The same under --masters per-node, where workers go on while their node's sum travels.
double per_node_rate(const StepCosts& costs, double gradient_bytes, int workers);

}  // namespace fastnet::dist
