#pragma once

// What a job trains, and on what. Rank 0 settles it, and each worker rebuilds it from a
// message.

#include <optional>
#include <string>
#include <vector>

#include "fastnet/config/train_options.h"
#include "fastnet/data/data_loader.h"
#include "fastnet/data/data_set.h"
#include "fastnet/dist/sample_order.h"
#include "fastnet/net/network.h"

namespace fastnet::training {

struct JobSpec {
  TrainOptions options;  // without `data`, the job runs on noise
  data::DataSet data;
  Preprocessing preprocessing;
  Network network;
  // With --train-size, the network at each size. They share the epochs evenly, the largest last.
  std::vector<Network> stages{};
  // Under --masters per-node, the master of each rank's node. See choose_layout().
  std::vector<int> node_masters;
  bool resumes_round = false;  // the checkpoint was saved in mid-round

  int batch_size() const { return static_cast<int>(options.batch_size); }
  bool sync() const { return options.mode == "sync"; }
  bool per_node() const { return !node_masters.empty(); }
  int masters() const;
  int master_rank(int shard) const;
  bool is_master(int rank) const {
    return per_node() ? node_masters[rank] == rank : rank < first_worker();
  }
  int first_worker() const { return sync() ? 0 : masters(); }  // per_node(): the masters' count
  int workers() const;                                         // the ranks that compute gradients
  int holders() const { return sync() ? workers() : masters(); }   // the ranks with an optimizer
  int gradient_streams() const { return sync() ? 1 : workers(); }  // that the optimizer sees
  int64_t samples_per_step() const;
  // Where a rank's share of a step begins, or for workers(), where the last one ends. Shares differ
  // by one sample at most.
  int64_t share_begin(int rank) const { return samples_per_step() * rank / workers(); }
  // Makes synchronous ranks divide this many samples, and sets the batch size to the largest share.
  void set_global_batch_size(int64_t samples);

  optim::Policy policy() const;
  int64_t batches_per_gradient() const;  // that an asynchronous worker sends

  const Network& last_stage() const { return stages.empty() ? network : stages.back(); }
  Program training_program(const Passes& passes) const {
    return last_stage().program(Mode::train, batch_size(), passes);
  }
  dist::SampleOrder order() const;
  int64_t steps_per_epoch() const { return order().batches_per_epoch(); }
  int64_t planned_steps() const { return options.epochs * steps_per_epoch(); }
  // `threads` is the rank's share of the cores.
  data::LoaderOptions loader_options(bool training, int threads) const;
};

std::optional<Shape> input_of(const TrainOptions& options);

data::DataSet open_training_data(const TrainOptions& options, const std::string& index = {});

// Changes with any training label or target, and with their number and order.
int64_t fingerprint(const data::DataSet& data);

// Settles the preprocessing, unless it is given, and writes it back into the options.
JobSpec make_job_spec(TrainOptions options, const NetworkSource& source, data::DataSet data,
                      std::optional<Preprocessing> preprocessing = {});

std::string encode_job_spec(const JobSpec& spec, Precision precision);
// `own` is this worker's command line, which says where its files are and which device it uses.
// Throws an InputError if those files are not the master's. A shard server gets only the data's
// sizes.
JobSpec decode_job_spec(const std::string& body, const TrainOptions& own);

}  // namespace fastnet::training
