#include "fastnet/dist/launcher.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>

namespace fastnet::dist {
namespace {

struct Variables {
  const char* size;
  const char* rank;
  const char* local_rank;
  const char* local_size;
};

// Open MPI's come first, since mpirun's ranks inherit the Slurm values of their batch script.
// Only srun sets SLURM_STEP_NUM_TASKS, so a batch script's plain command is not taken for a rank.
constexpr std::array<Variables, 3> kLaunchers = {{
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
}};

int number(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  if (text != nullptr) std::from_chars(text, text + std::strlen(text), otherwise);
  return otherwise;
}

}  // namespace

Seat launcher_seat() {
  for (const Variables& names : kLaunchers) {
    const int size = number(names.size, 0);
    if (size < 1) continue;
    const int rank = number(names.rank, 0);
    return {.rank = rank,
            .size = size,
            .local_rank = number(names.local_rank, number("SLURM_LOCALID", rank)),
            .local_size = number(names.local_size, size),
            .launched = true};
  }
  return {};
}

}  // namespace fastnet::dist
