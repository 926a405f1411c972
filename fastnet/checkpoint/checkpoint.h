#pragma once

// One saved step of a run. docs/checkpoints.md describes its files.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/checkpoint/record.h"
#include "fastnet/checkpoint/tensors.h"
#include "fastnet/core/preprocessing.h"

namespace fastnet::checkpoint {

inline constexpr int kFormatVersion = 1;
inline constexpr const char* kNetFile = "net.cfg";
inline constexpr const char* kLayerParamsFile = "layer-params.cfg";

struct Checkpoint {
  int64_t step = 0;
  std::optional<double> test_accuracy;  // of these very weights; pruning spares the best
  Record progress;
  Record settings;
  std::vector<std::string> classes;
  Preprocessing preprocessing;
  std::string net;  // the bytes of the .cfg file
  std::optional<std::string> layer_params;
  Tensors weights;
  Tensors state;                       // names that start with "input." are taken
  std::optional<double> test_score{};  // where a task has no accuracy; higher is better
};

struct Loaded {
  Checkpoint checkpoint;
  std::string path;                   // "run/step-000000469"
  std::vector<std::string> warnings;  // one for each newer checkpoint that is damaged
};

// Reads a run directory's newest sound checkpoint, or the one checkpoint that `path` names, and
// verifies every checksum. Throws an InputError if there is none. Changes nothing and takes no
// lock, so it works on a run in progress.
Loaded load(const std::string& path);

}  // namespace fastnet::checkpoint
