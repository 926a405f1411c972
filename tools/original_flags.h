#pragma once

#include <map>
#include <string>

#include "fastnet/config/train_options.h"
#include "tools/flags.h"

namespace fastnet::tools {

// The flags of the original fastnet, as it spelt them.
class OriginalFlags {
 public:
  void declare(Flags& flags);
  // After note_omitted(): turns those that were given into our settings.
  void translate(const Flags& flags, TrainOptions& options);

  const std::string& output_dir() { return values_["output_dir"]; }

 private:
  std::map<std::string, std::string> values_;  // empty if not given
};

}  // namespace fastnet::tools
