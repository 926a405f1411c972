#pragma once

// A keeper is a master other than rank 0. It holds a shard, and does to it what rank 0 does to its
// own, in the same order. So at any point in that order all shards are of one step.

#include <string>
#include <vector>

#include "fastnet/train/crew.h"
#include "fastnet/train/plan.h"

namespace fastnet {

struct Order {
  enum class Kind { deal, apply, send_parts };
  Kind kind = Kind::deal;
  int worker = 0;
  int64_t step = 0;
  float squared_norm = 0;
  size_t parts = 0;  // how many of the optimizer's
};

// A keeper has all of its part of a worker's gradient.
struct Receipt {
  int worker = 0;
  size_t bytes_in = 0;  // so far, in all
  size_t bytes_out = 0;
  size_t device_bytes = 0;
};

// Rank 0's side. Each call throws an Error if a keeper is lost.
class Keepers {
 public:
  // The bytes of flat buffers, by keeper and then by part of the optimizer.
  using Parts = std::vector<std::vector<std::string>>;

  Keepers(Crew& crew, const Plan& plan);

  void order(const Order& order);
  bool poll();  // whether anything came
  bool have_gradient(int worker) const { return awaited_[worker] == 0; }
  const std::vector<Receipt>& latest_receipts() const { return latest_; }
  // The first `parts` of each keeper's optimizer, as they are now. Blocks.
  Parts fetch(size_t parts);

 private:
  Crew& crew_;
  std::vector<int> awaited_;  // receipts, by worker
  std::vector<Receipt> latest_;
  Parts parts_;
};

class Uplink;
// A keeper's side. It ends only by throwing.
void run_keeper(Uplink& uplink, const Plan& plan);

}  // namespace fastnet
