#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

// Counts each damaged image once, however many workers and epochs meet it.
class DamageLog {
 public:
  // Without a limit it is 1% of the images, and at least 10.
  explicit DamageLog(const DataSet& data, std::optional<int64_t> limit = {});

  // The first time that a sample of this split is reported, gives the sentence for the log.
  // Throws an InputError once there are more than the limit.
  std::optional<std::string> add(const Split& split, uint32_t id);
  int64_t count() const { return static_cast<int64_t>(names_.size()); }

 private:
  int64_t limit_;
  std::set<std::string> names_;
};

}  // namespace fastnet::data
