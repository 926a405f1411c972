#pragma once

#include <string>
#include <vector>

#include "fastnet/checkpoint/record.h"
#include "fastnet/graph/backend.h"
#include "fastnet/net/network.h"

namespace fastnet::evaluation {

// Precision and recall for each output of the cost.dce layers, where above 0.5 means "yes".
class PrecisionRecall {
 public:
  explicit PrecisionRecall(const Network& network);

  // Each cost's targets and probabilities. A program must keep these before any others.
  const std::vector<std::string>& layers() const { return layers_; }
  // Counts the first `samples` rows of the executor's latest step. Blocks.
  void add(const Program& program, Executor& executor, int64_t samples);
  // Adds `prefix` + "cost.<layer>.precision" and ".recall", unless nothing was counted.
  void write_to(checkpoint::Record& record, const std::string& prefix) const;

 private:
  struct Counts {
    double wanted = 0;
    double claimed = 0;
    double hits = 0;
  };
  struct Cost {
    std::string layer;
    std::vector<Counts> outputs;
  };

  std::vector<std::string> layers_;
  std::vector<Cost> costs_;
  int first_output_;  // after the class probabilities, if there are any
};

}  // namespace fastnet::evaluation
