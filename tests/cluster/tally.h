#pragma once

#include <string>

#include "tests/support/workspace.h"

namespace fastnet::test {

// A run whose weights count the samples, so that fastnet's own counters need not be believed.
// Each sample has a label of its own.
class TallyRun : public Workspace {
 public:
  static constexpr int kSamples = 48;
  static constexpr int kBatch = 8;

  TallyRun();

  // "train ...", into `run`, for longer than any test. A step has kBatch samples in any mode.
  static std::string train(bool sync = false, const std::string& rule = "shared");
  int64_t saved_step() const;
  // Goes on to the end of an epoch, and checks that every sample then counts once for each.
  void finish_and_check() const;
};

// Starts a command among simulated hosts.
std::string on_hosts(int count);
bool can_simulate_hosts();

}  // namespace fastnet::test
