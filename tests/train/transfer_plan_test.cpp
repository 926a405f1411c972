#include "fastnet/strategy/ps/connections.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"

namespace fastnet::test {
namespace {

Network shipped(const std::string& name) {
  return {read_network_source(source_dir() + "/configs/" + name),
          {.input = {3, 224, 224}, .classes = 1000}};
}

double bytes_moved(const training::Exchange& exchange, int master, bool factors) {
  const training::TransferPlan transfers = exchange.transfer_plan(master, factors);
  return static_cast<double>(transfers.download_bytes() + transfers.upload_bytes());
}

TEST_CASE("factors cut imagenet.cfg's upload more than five times") {
  const training::Exchange exchange(shipped("imagenet.cfg"), 128, 1, Precision::bf16);
  CHECK(5 * exchange.transfer_plan(0, true).upload_bytes() <
        exchange.transfer_plan(0, false).upload_bytes());
  // With a batch this large, the products are smaller.
  CHECK_FALSE(training::Exchange(shipped("imagenet.cfg"), 4096, 1, Precision::bf16)
                  .transfer_plan(0, true)
                  .multiply);
}

TEST_CASE("each of K masters moves about 1/K of the bytes") {
  const Network network = shipped("imagenet.cfg");
  const double all = bytes_moved({network, 128, 1, Precision::bf16}, 0, false);
  for (const int masters : {2, 3, 4, 16}) {
    const training::Exchange exchange(network, 128, masters, Precision::bf16);
    for (int master = 0; master < masters; ++master) {
      CHECK(bytes_moved(exchange, master, false) == Approx(all / masters).epsilon(0.03));
    }
  }
}

TEST_CASE("shards hold every element once, state included") {
  const ParamLayout whole({{.name = "a", .rows = 7, .row = {3, 5, 5}},
                           {.name = "mean", .rows = 7, .is_state = true},
                           {.name = "b", .rows = 1, .row = {900}},
                           {.name = "c", .rows = 11, .row = {333}}});
  std::vector<float> values(whole.size());
  for (const ParamInfo& param : whole.params()) {
    for (int64_t i = param.offset; i < param.offset + param.size(); ++i) values[i] = 1.0F + i;
  }
  for (const int masters : {1, 2, 5}) {
    std::vector<float> joined(whole.size());
    int64_t held = 0;
    for (const dist::Shard& shard : dist::make_shards(whole, masters)) {
      std::vector<float> part(shard.params.size());
      shard.extract(values, part);
      shard.insert(part, joined);
      for (const ParamInfo& param : shard.params.params()) held += param.size();
    }
    CHECK(joined == values);
    CHECK(held == 7 * 75 + 7 + 900 + 11 * 333);
  }
  CHECK_THROWS_AS(dist::make_shards(whole, 12), InputError);
}

}  // namespace
}  // namespace fastnet::test
