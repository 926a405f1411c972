// A program that trains through the library, on the lazy back end. Other tests start it as
// `test_train rank`, alone or under mpirun, and steer it with these variables:
//
//   SETTINGS  "epochs=2 transport=host": flags of `fastnet train`
//   RUN       the run directory
//   GPUS      how many GPUs to simulate, none of them known to MPI
//   FAULT     what goes wrong, and VICTIM, on which rank

#include <dlfcn.h>
#include <fmt/core.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "fastnet/core/error.h"

#include "fastnet/train.h"
#include "tests/support/catch.h"
#include "tests/train/lazy_backend.h"

namespace fastnet::test {
namespace {

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : otherwise;
}

void set_from_text(TrainOptions& options, const std::string& name, const std::string& text) {
  const std::vector<Setting> settings = settings_of(options);
  std::ranges::find(settings, name, &Setting::name)->parse(text);
}

// Runs `action` at the nth call.
std::function<void()> at_call(int nth, const std::function<void()>& action) {
  return [nth, action, calls = 0]() mutable {
    if (++calls == nth) action();
  };
}

void die() { std::raise(SIGKILL); }
void nap(int milliseconds) { std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds)); }

void spoil(void* gradient, StepReport& report) {
  *static_cast<float*>(gradient) = NAN;
  report.squared_norm = NAN;
}

// Writes a line for each sample that is loaded: the mode, the epoch's key and its id.
void tally(int rank, Mode mode, const Batch& batch) {
  std::ofstream file(fmt::format("tally-{}", rank), std::ios::app);
  for (const Sample& sample : batch.samples) {
    file << (mode == Mode::train ? "train " : "test ") << batch.key << " " << sample.id << "\n";
  }
}

Hooks hooks_for(int rank) {
  const std::string fault = variable("FAULT", "");
  const auto on_gradient = [](const std::function<void()>& action) {
    return Hooks{.on_gradient = [action](void*, StepReport&) { action(); }};
  };
  if (fault == "tally") {
    return {.on_load = [rank](Mode mode, const Batch& batch) { tally(rank, mode, batch); }};
  }
  const bool victim = std::to_string(rank) == variable("VICTIM", "1");
  if (fault == "slow") return on_gradient([victim] { nap(victim ? 20 : 2); });
  if (!victim) return {};
  if (fault == "die-computing") return on_gradient(at_call(3, die));
  if (fault == "die-sending") return {.on_collect = at_call(3, die)};  // before its statistics
  if (fault == "die-at-the-end") return {.on_exit = die};
  if (fault == "throw") return {.on_collect = at_call(3, [] { throw Error("a kernel failed"); })};
  if (fault == "slow-test") {
    return {.on_load = [](Mode mode, const Batch&) { nap(mode == Mode::test ? 50 : 0); }};
  }
  if (fault == "nan") return {.on_gradient = spoil};
  if (fault == "nan-once") {
    return {.on_gradient = [calls = 0](void* gradient, StepReport& report) mutable {
      if (++calls == 3) spoil(gradient, report);
    }};
  }
  return {};
}

void train_lazily() {
  TrainOptions options{.network = {.path = "net.cfg"},
                       .checkpoint_dir = variable("RUN", "run"),
                       .data = "data",
                       .batch_size = 8};
  std::istringstream settings(variable("SETTINGS", ""));
  for (std::string word; settings >> word;) {
    set_from_text(options, word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
  }
  const int gpus = std::stoi(variable("GPUS", "0"));
  options.job.compute.device = gpus > 0 ? "cuda" : "cpu";
  options.job.open = [gpus](const ComputeOptions&, const dist::Seat& seat) {
    return OpenedBackend{.backend = make_lazy_backend(seat.rank, hooks_for(seat.rank)),
                         .gpu_uuid = gpus > 0 ? fmt::format("GPU-{}", seat.rank % gpus) : ""};
  };
  train(options);
}

TEST_CASE("rank", "[.]") { std::_Exit(run_main(train_lazily)); }

// As a Python script does that imports mpi4py.
TEST_CASE("rank with its own MPI", "[.]") {
  const auto mpi_init = reinterpret_cast<int (*)(int*, char***)>(dlsym(RTLD_DEFAULT, "MPI_Init"));
  const auto mpi_finalize = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPI_Finalize"));
  mpi_init(nullptr, nullptr);
  const int first = run_main(train_lazily);
  setenv("RUN", "second", 1);  // NOLINT(concurrency-mt-unsafe)
  const int second = run_main(train_lazily);
  std::_Exit(first + second + mpi_finalize());
}

}  // namespace
}  // namespace fastnet::test
