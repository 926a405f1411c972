// Which rank gets which GPU, transport and samples.

#include <algorithm>
#include <numeric>

#include "fastnet/cpu/backend.h"
#include "fastnet/dist/link.h"
#include "fastnet/dist/placement.h"
#include "fastnet/dist/sample_order.h"
#include "tests/support/catch.h"

namespace fastnet::dist {
namespace {

std::vector<int> gpus_of_node(int ranks, int visible_gpus) {
  std::vector<int> gpus(ranks);
  for (int i = 0; i < ranks; ++i) {
    gpus[i] = place_on_gpu({.rank = i, .size = 64, .local_rank = i}, visible_gpus, {});
  }
  return gpus;
}

TEST_CASE("workers take distinct GPUs, and the master a spare one or else shares") {
  CHECK(gpus_of_node(3, 8) == std::vector{0, 1, 2});
  CHECK(gpus_of_node(9, 8) == std::vector{0, 1, 2, 3, 4, 5, 6, 7, 0});
  CHECK(gpus_of_node(5, 2) == std::vector{0, 1, 0, 1, 0});
  CHECK(gpus_of_node(4, 1) == std::vector{0, 0, 0, 0});  // or one visible GPU for each rank
  CHECK(place_on_gpu({.rank = 13, .size = 17, .local_rank = 2}, 4, {}) == 2);
  CHECK(place_on_gpu({}, 4, [](int gpu) { return gpu == 2 ? 70U : 10U; }) == 2);
}

TEST_CASE("a transport is used only if every rank can") {
  const RankInfo aware{.host = "a", .gpu_uuid = "g0", .cuda_aware = true};
  const RankInfo unaware{.host = "a", .gpu_uuid = "g1"};
  const RankInfo remote{.host = "b", .gpu_uuid = "g2", .cuda_aware = true};
  const RankInfo cpu{.host = "a"};
  CHECK(obstacle(Transport::device, std::vector{aware, remote}, 0, 1).empty());
  CHECK_THAT(obstacle(Transport::device, std::vector{aware, aware, unaware}, 0, 1),
             ContainsSubstring("rank 2 is not CUDA-aware"));
  CHECK(obstacle(Transport::ipc, std::vector{aware, unaware}, 0, 1).empty());
  CHECK_THAT(obstacle(Transport::ipc, std::vector{aware, remote}, 0, 1),
             ContainsSubstring("rank 1 on b"));
  CHECK_FALSE(obstacle(Transport::ipc, std::vector{aware, cpu}, 0, 1).empty());
  CHECK(obstacle(Transport::host, std::vector{aware, unaware, remote, cpu}, 0, 1).empty());
}

std::vector<uint32_t> epoch_of(const SampleOrder& order, int64_t epoch) {
  std::vector<uint32_t> ids;
  for (int64_t i = 0; i < order.batches_per_epoch(); ++i) {
    for (const uint32_t id : order.ids(epoch * order.batches_per_epoch() + i)) ids.push_back(id);
  }
  return ids;
}

TEST_CASE("an epoch holds each sample once") {
  for (const uint32_t samples : {1, 2, 3, 7, 8, 64, 101, 256, 257, 60000}) {
    std::vector<uint32_t> expected(samples);
    std::iota(expected.begin(), expected.end(), 0);
    std::vector<uint32_t> ids = epoch_of({samples, 8, 5}, 3);
    std::ranges::sort(ids);
    CHECK(ids == expected);
  }
}

TEST_CASE("the order is well mixed, and changes with the epoch and the seed") {
  const SampleOrder order(1000, 8, 0);
  CHECK(epoch_of(order, 0) != epoch_of(order, 1));
  CHECK(epoch_of(order, 0) != epoch_of({1000, 8, 1}, 0));
  // The tenths in which a batch's first two samples lie should be uniform and independent.
  std::vector<double> cells(100);
  for (int64_t epoch = 0; epoch < 10000; ++epoch) {
    const std::vector<uint32_t> ids = order.ids(epoch * order.batches_per_epoch());
    ++cells[ids[0] / 100 * 10 + ids[1] / 100];
  }
  double chi_squared = 0;
  for (const double count : cells) chi_squared += (count - 100) * (count - 100) / 100;
  CHECK(chi_squared < 150);  // 99 degrees of freedom: exceeded once in a thousand
}

TEST_CASE("a buffer of more than 2 GiB arrives whole", "[.slow]") {
  constexpr size_t kWords = (size_t{1} << 28) + 12345;
  constexpr size_t kBytes = kWords * sizeof(uint64_t);
  mpi::start(60);
  {
    const auto backend = cpu::make_backend(1);
    Link to_itself(
        backend->device(),
        {.transport = Transport::device, .weights_bytes = kBytes, .gradient_bytes = kBytes},
        Link::End::master);
    const std::span sent(reinterpret_cast<uint64_t*>(to_itself.out().slot()), kWords);
    const std::span received(reinterpret_cast<uint64_t*>(to_itself.in().slot()), kWords);
    std::iota(sent.begin(), sent.end(), 1);
    to_itself.expect({to_itself.in().slot(), 0, kBytes});
    to_itself.send({to_itself.out().slot(), 0, kBytes}, *backend->device().make_event());
    for (int polls = 0; polls < 1'000'000 && !to_itself.settled(); ++polls) to_itself.poll();

    CHECK(std::ranges::equal(sent, received));
  }
  mpi::finish(0);
}

}  // namespace
}  // namespace fastnet::dist
