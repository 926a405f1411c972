#pragma once

// `fastnet inspect --data D`: what training would make of a data set.

#include <optional>
#include <string>

#include "fastnet/config/train_options.h"
#include "tools/flags.h"

namespace fastnet::tools {

class DataInspector {
 public:
  void declare(Flags& flags);  // train's flags for data and augmentation, but for --input
  bool wanted() const { return !options_.data.empty() || !sheet_.empty(); }
  // `network` may have no path. Its data layer says how images are prepared.
  void run(const NetworkFiles& network, std::optional<Shape> input, bool json);

 private:
  TrainOptions options_;
  std::string sheet_;
};

}  // namespace fastnet::tools
