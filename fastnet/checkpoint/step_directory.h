#pragma once

// The folder of one checkpoint, and the names of such folders in a run directory.

#include <optional>
#include <string>
#include <vector>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/core/error.h"

namespace fastnet::checkpoint {

inline constexpr const char* kWeightsFile = "weights.safetensors";
inline constexpr const char* kStateFile = "state.safetensors";

// Training has left the finite numbers.
class Diverged : public Error {
 public:
  using Error::Error;
};

std::string step_name(int64_t step);  // "step-000000469"
std::optional<int64_t> parse_step_name(const std::string& name);
// The names of the checkpoints in a run directory, newest first.
std::vector<std::string> list_steps(const std::string& run);

// Fills an empty folder and syncs it. Throws Diverged for a value that is not finite.
void write_step(const std::string& folder, const Checkpoint& checkpoint);
// Throws an InputError that names the damaged file.
Checkpoint read_step(const std::string& folder);
// From the manifest alone. Nothing if that is damaged or holds none; throws UnreadableFile.
std::optional<double> read_test_accuracy(const std::string& folder);

}  // namespace fastnet::checkpoint
