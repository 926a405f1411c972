#pragma once

// A folder in which to run the real program, holding a tiny `net.cfg` and its `data`.

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace fastnet::test {

using Json = nlohmann::json;

inline constexpr int kTrainSamples = 101;
inline constexpr int kTestSamples = 37;
inline constexpr int kStepsPerEpoch = 13;  // the last batch has 5 samples

// Trains into `run`, which a later --checkpoint-dir may not repeat.
std::string train_into(const std::string& run);
inline std::string train() { return train_into("run"); }
// "mpirun -n 3 ", with what a small machine needs.
std::string mpirun(int ranks, const std::string& flags = "");

bool has_gpu();
bool has_ulfm();

class Workspace : public TempDir {
 public:
  Workspace();

  // IDX files of 1x6x6 images, in which the class is the brightest band.
  void write_data(const std::string& folder, int samples, int classes = 3) const;
  void edit(const std::string& name, const std::string& from, const std::string& to) const;
  bool has(const std::string& name) const;

  Process start(const std::string& command) const { return {path(), command}; }
  Finished run(const std::string& command) const { return start(command).wait(); }
  // These two throw unless the status is as expected.
  Finished succeed(const std::string& command) const;
  std::string refuse(const std::string& command) const;  // status 2; gives the log

  Json outcome(const std::string& run = "run") const;
  std::vector<Json> metrics(const std::string& run = "run") const;
  // Whether two runs end with the same bits in their weights and in their optimizer's state.
  bool same_bits(const std::string& one, const std::string& other) const;

  // Waits until metrics.jsonl has grown by a line.
  void wait_for_progress() const;
  // Resumes `run` on one rank to the end of an epoch. Throws unless each sample then counts once
  // for each epoch.
  void finish_and_count() const;
};

int occurrences(const std::string& text, const std::string& part);

}  // namespace fastnet::test
