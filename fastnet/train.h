#pragma once

// Training from a program of your own, alone or under mpirun:
//
//   int main() {
//     return fastnet::run_main([] {
//       fastnet::TrainOptions options;
//       options.network.path = "net.cfg";
//       options.data = "images";
//       options.checkpoint_dir = "run";
//       fastnet::train(options);
//     });
//   }

#include <cstdint>
#include <optional>
#include <string>

#include "fastnet/cluster/main.h"
#include "fastnet/config/train_options.h"
#include "fastnet/core/error.h"

namespace fastnet {

// What outcome.json holds.
struct Outcome {
  std::string status = "running";  // or finished, stopped or failed
  int64_t steps = 0;
  int64_t samples = 0;                  // trained on, across resumes
  std::optional<double> test_accuracy;  // of the latest test
  int64_t workers = 1;
  int64_t workers_lost = 0;
  int64_t images_skipped = 0;
  int64_t updates_rejected = 0;
  int64_t gradients_discarded = 0;
  std::string transport = "none";
  std::string reason;             // why it stopped early or failed
  int64_t updates = 0;            // fewer than the steps under --rule rounds or --accumulate
  bool nothing_was_left = false;  // the run was finished before this call; not in the file

  checkpoint::Record record() const;
};

// Does what `fastnet train` does. Every rank calls it, and only rank 0 gets the outcome.
std::optional<Outcome> train(const TrainOptions& options);

}  // namespace fastnet
