#include "fastnet/checkpoint/run_directory.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <set>

#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/step_directory.h"
#include "tests/checkpoint/example.h"
#include "tests/checkpoint/faults.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"
#include "tests/support/temp_dir.h"

namespace fastnet::test {
namespace {

using namespace checkpoint;
namespace fs = std::filesystem;
using Names = std::vector<std::string>;

Names contents(const TempDir& dir) {
  Names names;
  for (const DirectoryEntry& entry : list_directory(dir.path())) names.push_back(entry.name);
  return names;
}

// Runs `action` in a child process and returns its wait status.
template <class Action>
int in_child(Action action) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      _exit(action());
    } catch (...) {
      _exit(100);
    }
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST_CASE("the newest checkpoints and the best one are kept") {
  const TempDir dir;
  RunDirectory run(dir.path(), 2);
  CHECK_FALSE(run.resume());
  for (int step = 1; step <= 6; ++step) {
    Checkpoint saved = example(step);
    if (step != 4) saved.test_accuracy = step == 2 ? 0.9 : 0.1 * step;
    run.save(saved);
  }
  CHECK(contents(dir) == Names{"best", "latest", step_name(2), step_name(5), "step-000000006"});
  CHECK(fs::read_symlink(dir / "best") == step_name(2));
  CHECK(fs::read_symlink(dir / "latest") == step_name(6));
  CHECK(load(dir.path()).checkpoint.step == 6);
  CHECK(load(dir / "latest").checkpoint.step == 6);
  CHECK(load(dir / step_name(2)).checkpoint.test_accuracy == 0.9);
}

TEST_CASE("the best link follows the score, and outlives the checkpoint that it names") {
  const TempDir dir;
  RunDirectory run(dir.path(), 0);
  const auto best_after = [&](int step, std::optional<double> score) {
    Checkpoint saved = example(step);
    saved.test_score = score;
    run.save(saved);
    return fs::is_symlink(dir / "best") ? load(dir / "best").checkpoint.step : -1;
  };
  CHECK(best_after(1, {}) == -1);
  CHECK(best_after(2, -3) == 2);
  CHECK(best_after(3, -4) == 2);
  CHECK(best_after(4, -1) == 4);
  CHECK(best_after(5, {}) == 4);
  run.set_sound_step(3);
  run.return_to_sound_step();
  CHECK(fs::read_symlink(dir / "best") == step_name(2));
  fs::remove(dir / "best");
  CHECK(best_after(4, -5) == 2);
  CHECK(best_after(5, -3) == 5);
}

TEST_CASE("a damaged checkpoint is named and the one before it is used") {
  const std::string file =
      GENERATE(kManifestFile, kNetFile, kLayerParamsFile, kWeightsFile, kStateFile);
  const TempDir dir;
  RunDirectory run(dir.path(), 0);
  run.save(example(1));
  run.save(example(2));
  const std::string name = step_name(2) + "/" + file;
  const std::string sound = dir.read(name);
  const auto check_fallback = [&] {
    const Loaded loaded = load(dir.path());
    REQUIRE(loaded.checkpoint.step == 1);
    REQUIRE_THAT(loaded.warnings.at(0), ContainsSubstring(name));
  };
  for (size_t i = 0; i < sound.size(); ++i) {
    CAPTURE(file, i);
    dir.write(name, sound.substr(0, i));
    check_fallback();
    dir.write(name, sound.substr(0, i) + static_cast<char>(sound[i] ^ 1) + sound.substr(i + 1));
    check_fallback();
  }
  fs::remove(dir / name);
  check_fallback();
  CHECK_THAT(message_of([&] { load(dir / step_name(2)); }), ContainsSubstring(name));

  CHECK(run.resume()->checkpoint.step == 1);
  CHECK(contents(dir) == Names{"latest", step_name(1), step_name(2) + ".damaged"});
  CHECK(fs::read_symlink(dir / "latest") == step_name(1));
}

TEST_CASE("a copy in which the link has become a folder is still a run") {
  const TempDir dir;
  RunDirectory run(dir.path(), 0);
  run.save(example(1));
  fs::remove(dir / "latest");
  fs::rename(dir / step_name(1), dir / "latest");
  CHECK_THAT(message_of([&] { run.resume(); }), ContainsSubstring("rename it to " + step_name(1)));

  fs::copy(dir / "latest", dir / step_name(1));
  CHECK(run.resume()->checkpoint.step == 1);
  run.save(example(2));
  CHECK(load(dir / "latest").checkpoint.step == 2);
  CHECK(contents(dir) == Names{"latest", "latest.copied", step_name(1), step_name(2)});
}

TEST_CASE("a run never starts afresh because its checkpoints cannot be read") {
  const TempDir dir;
  RunDirectory run(dir.path(), 0);
  CHECK_THAT(message_of([&] { load(dir.path()); }), ContainsSubstring("holds no checkpoint"));
  run.save(example(1));
  const auto refusal = [&] { return message_of([&] { run.resume(); }); };

  dir.write(step_name(2) + "/" + kManifestFile, seal_manifest("format_version: 2\n"));
  CHECK_THAT(refusal(), ContainsSubstring("use a newer fastnet"));
  fs::remove_all(dir / step_name(2));

  CHECK_THAT(message_of([&] { RunDirectory(dir / "latest", 0).resume(); }),
             ContainsSubstring("is one checkpoint"));
  dir.write(step_name(1) + "/" + kNetFile, "edited");
  CHECK_THAT(refusal(), ContainsSubstring("every checkpoint is damaged"));
  CHECK(is_directory(dir / step_name(1)));
  fs::remove_all(dir / step_name(1));
  CHECK_THAT(refusal(), ContainsSubstring("checkpoints are gone"));
}

TEST_CASE("a kill at any stage of a save leaves the old checkpoint or the new") {
  const int64_t step = GENERATE(1, 2);  // replaces the old one, or prunes it
  std::set<float> survivors;
  for (int spared = 0, status = -1; status != 0; ++spared) {
    CAPTURE(step, spared);
    const TempDir dir;
    RunDirectory(dir.path(), 1).save(example(1, 10));
    status = in_child([&] {
      RunDirectory run(dir.path(), 1);
      const Fault fault(Fault::Kind::kill, spared);
      run.save(example(step, 20));
      return 0;
    });
    REQUIRE((status == 0 || WTERMSIG(status) == SIGKILL));

    RunDirectory run(dir.path(), 1);
    const std::optional<Loaded> loaded = run.resume();
    REQUIRE(loaded);
    CHECK(loaded->warnings.empty());
    if (status != 0) survivors.insert(loaded->checkpoint.weights[0].values[0]);
    run.save(example(3));
    CHECK(contents(dir) == Names{"latest", step_name(3)});
  }
  CHECK(survivors == std::set<float>{10, 20});
}

TEST_CASE("a full disk is reported with its path, and costs no checkpoint") {
  const int64_t step = GENERATE(1, 2);
  std::set<std::string> reported;
  for (int spared = 0;; ++spared) {
    const TempDir dir;
    RunDirectory run(dir.path(), 1);
    run.save(example(1, 10));
    const std::string message = message_of<Error>([&] {
      const Fault fault(Fault::Kind::full_disk, spared);
      run.save(example(step, 20));
    });
    if (Fault::struck().empty()) break;
    CAPTURE(step, spared, Fault::struck(), message);
    const Loaded loaded = load(dir.path());
    CHECK(loaded.warnings.empty());
    if (message == "(nothing was thrown)") {  // only tidying up failed
      CHECK(loaded.checkpoint.weights[0].values[0] == 20);
      continue;
    }
    reported.insert(Fault::struck());
    CHECK_THAT(message, ContainsSubstring(dir.path()) && ContainsSubstring("No space left"));
    CHECK(is_directory(dir / step_name(1)));
    CHECK_FALSE(is_directory(dir / step_name(step) + ".partial"));
  }
  CHECK(reported == std::set<std::string>{"close", "fsync", "mkdir", "rename", "write"});
}

TEST_CASE("a file-size limit is reported rather than fatal") {
  const TempDir dir;
  RunDirectory run(dir.path(), 1);
  run.save(example(1));
  CHECK(in_child([&] {
          std::signal(SIGXFSZ, SIG_IGN);  // as the program does
          const rlimit limit{100, 100};
          setrlimit(RLIMIT_FSIZE, &limit);
          const std::string message = message_of<Error>([&] { run.save(example(2)); });
          return message.ends_with("weights.safetensors: cannot write it: File too large") ? 0 : 1;
        }) == 0);
  CHECK(contents(dir) == Names{"latest", step_name(1)});
}

TEST_CASE("the directory is locked, and must be writable") {
  const TempDir dir;
  {
    const RunDirectory run(dir / "deep/run", 1);
    CHECK_THAT(message_of([&] { RunDirectory second(dir / "deep/run", 1); }),
               ContainsSubstring("locked by another run"));
  }
  CHECK_NOTHROW(RunDirectory(dir / "deep/run", 1));
  CHECK_THAT(
      message_of([&] { RunDirectory run(dir.write("file", "") + "/run", 1); }),
      ContainsSubstring("file/run: cannot create it") && ContainsSubstring("--checkpoint-dir"));
}

TEST_CASE("a save in the background waits for its snapshot, and refuses what is not finite") {
  const TempDir dir;
  RunDirectory run(dir.path(), 1);
  std::promise<float> arrival;
  run.save_in_background([&] { return example(1, arrival.get_future().get()); });
  CHECK(run.saving());
  CHECK(contents(dir).empty());
  arrival.set_value(5);
  run.wait();
  CHECK_FALSE(run.saving());

  for (const float bad : {std::nanf(""), HUGE_VALF}) {
    run.save_in_background([&] { return example(2, bad); });
    CHECK_THAT(message_of<Error>([&] { run.wait(); }),
               ContainsSubstring("fc.weight holds a value that is not finite"));
  }
  CHECK(load(dir.path()).checkpoint.weights[0].values[0] == 5);
}

TEST_CASE("outcome.json is always whole") {
  const TempDir dir;
  RunDirectory run(dir.path(), 1);
  std::set<std::string> seen;
  for (int spared = 0; spared < 5; ++spared) {
    run.write_outcome(Record().set("status", "running"));
    in_child([&] {
      const Fault fault(Fault::Kind::kill, spared);
      run.write_outcome(Record().set("status", "finished"));
      return 0;
    });
    seen.insert(dir.read("outcome.json"));
  }
  CHECK(seen == std::set<std::string>{"{\"status\":\"running\"}\n", "{\"status\":\"finished\"}\n"});
}

TEST_CASE("metrics.jsonl loses half lines, and the steps that are taken again") {
  const TempDir dir;
  dir.write("metrics.jsonl", "{\"step\":9}\n{\"ste");
  RunDirectory run(dir.path(), 1);
  run.append_metrics(Record().set("ms_per_step", 99).set("step", 10));
  run.append_metrics(Record().set("step", 11));
  run.rewind_metrics(10);
  run.append_metrics(Record().set("step", 12));
  CHECK(dir.read("metrics.jsonl") ==
        "{\"step\":9}\n{\"ms_per_step\":99,\"step\":10}\n{\"step\":12}\n");
}

}  // namespace
}  // namespace fastnet::test
