// Inputs far larger than usual, through the real program.

#include <fmt/core.h>

#include <numeric>

#include "tests/data/samples.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

constexpr const char* kOneStep = "--device cpu --threads 1 --stop-after 1";

TEST_CASE("a network of 9,990 layers takes a step") {
  const Workspace dir;
  std::string cfg;
  for (int i = 0; i < 9990; ++i) cfg += fmt::format("[fc{}]\ntype=fc\noutputSize=3\n", i);
  dir.write("deep.cfg", cfg + "[out]\ntype=softmax\n");
  dir.succeed(fmt::format("fastnet train deep.cfg --data data --checkpoint-dir run {}", kOneStep));
  CHECK(dir.outcome()["steps"] == 1);
}

TEST_CASE("a report on 21,000 classes does not keep every probability") {
#ifdef __SANITIZE_ADDRESS__
  SKIP_UNLESS(false, "ASan needs terabytes of address space");
#endif
  constexpr int kClasses = 21'000;
  const Workspace dir;
  std::vector<int32_t> labels(kClasses);
  std::iota(labels.begin(), labels.end(), 0);
  for (const std::string split : {"train", "test"}) {
    dir.write("many/" + split + "_images.npy",
              npy_file("|u1", "(21000, 1, 1)", bytes_of(labels).substr(0, kClasses)));
    dir.write("many/" + split + "_labels.npy", npy_file("<i4", "(21000,)", bytes_of(labels)));
  }
  dir.write("wide.cfg", "[fc]\ntype=fc\noutputSize=21000\n[out]\ntype=softmax\n");
  dir.succeed(fmt::format("fastnet train wide.cfg --data many --checkpoint-dir run {}", kOneStep));
  // The probabilities of its 10,000 samples would take 840 MB.
  dir.succeed("sh -c 'ulimit -d 700000 && fastnet report run --device cpu --threads 1'");
  CHECK_THAT(dir.read("run/report.html"), ContainsSubstring("of 10,000 test images"));
}

}  // namespace
}  // namespace fastnet::test
