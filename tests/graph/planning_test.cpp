#include <filesystem>
#include <fstream>

#include "fastnet/core/file.h"
#include "fastnet/core/random.h"
#include "fastnet/graph/passes/memory_plan.h"
#include "fastnet/graph/tuning_budget.h"
#include "fastnet/graph/tuning_cache.h"
#include "tests/support/catch.h"
#include "tests/support/temp_dir.h"

namespace fastnet {
namespace {

TEST_CASE("blocks that are alive together never overlap") {
  const uint64_t seed = GENERATE(range(0, 100));
  const bool reuse = seed % 4 != 0;
  CAPTURE(seed);
  Random random(seed);
  std::vector<Lifetime> blocks(30);
  for (Lifetime& block : blocks) {
    block.bytes = 1 + random.below(5000);
    block.first = static_cast<int>(random.below(20));
    block.last = block.first + static_cast<int>(random.below(6));
  }
  const MemoryPlan plan = plan_memory(blocks, reuse);

  int clashes = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    CHECK(plan.offsets[i] % kArenaAlignment == 0);
    CHECK(plan.offsets[i] + blocks[i].bytes <= plan.bytes);
    for (size_t j = 0; j < i; ++j) {
      const bool together = blocks[i].first <= blocks[j].last && blocks[j].first <= blocks[i].last;
      const bool overlap = plan.offsets[i] < plan.offsets[j] + blocks[j].bytes &&
                           plan.offsets[j] < plan.offsets[i] + blocks[i].bytes;
      if (overlap && (together || !reuse)) ++clashes;
    }
  }
  CHECK(clashes == 0);
}

TEST_CASE("a chain of layers needs two blocks of memory") {
  const std::vector<Lifetime> chain{{1024, 0, 1}, {1024, 1, 2}, {1024, 2, 3}, {1024, 3, 4}};
  CHECK(plan_memory(chain, true).bytes == 2048);
  CHECK(plan_memory(chain, false).bytes == 4096);
}

TEST_CASE("the tuning cache gives back what was stored, or nothing") {
  const test::TempDir folder;
  const std::string directory = folder / "cache";
  const TuningCache cache("a problem", directory);
  CHECK_FALSE(cache.find());
  cache.store({12, "engine 7"});
  const TuningChoice found = cache.find().value();
  CHECK(found.index == 12);
  CHECK(found.name == "engine 7");
  CHECK_FALSE(TuningCache("another problem", directory).find());

  const std::string path = std::filesystem::directory_iterator(directory)->path();
  const std::string text = read_file(path, 1000);
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    CAPTURE(i);
    std::ofstream(path) << text.substr(0, i);
    CHECK_FALSE(cache.find());
    std::ofstream(path) << text.substr(0, i) << static_cast<char>(text[i] ^ 1)
                        << text.substr(i + 1);
    CHECK_FALSE(cache.find());
  }
  cache.store({3, "rebuilt"});
  CHECK(cache.find().value().index == 3);
}

TEST_CASE("a tuning cache that cannot be written is only empty") {
  const TuningCache cache("a problem", GENERATE("", "/dev/null/cache"));
  const TuningCache::Turn turn = cache.wait_for_turn();
  cache.store({1, "engine"});
  CHECK_FALSE(cache.find());
}

TEST_CASE("a problem that one rank is tuning is taken, and no other") {
  const test::TempDir folder;
  const TuningCache first("a problem", folder / "cache");
  const TuningCache second("another problem", folder / "cache");
  {
    const TuningCache::Turn claim = first.claim(false);
    CHECK_FALSE(claim.is_taken());
    CHECK(first.claim(false).is_taken());
    CHECK_FALSE(second.claim(false).is_taken());
    CHECK_FALSE(first.wait_for_gpu("GPU 0").is_taken());
  }
  CHECK_FALSE(first.claim(false).is_taken());
}

TEST_CASE("the tuning budget favours heavy problems, and passes on what they leave") {
  TuningBudget budget(12);
  for (const double weight : {8, 1, 1}) budget.add(weight);
  CHECK(budget.take(8, 0) == Approx(12 * (0.8 + 1.0 / 3) / 2));
  CHECK(budget.take(1, 2) == Approx(5));
  CHECK(budget.take(1, 13) == 0);
}

}  // namespace
}  // namespace fastnet
