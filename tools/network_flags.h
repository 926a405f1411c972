#pragma once

#include "tools/common_flags.h"

namespace fastnet::tools {

// The flags of a command that takes a network but no data.
class NetworkFlags {
 public:
  // Unless they are `required`, the command must see to NET.cfg, --input and --classes itself.
  void declare(Flags& flags, bool required = true);
  const NetworkFiles& files() const { return files_; }
  std::optional<Shape> input() const { return input_; }
  // Loads the plug-ins, builds the network and logs its warnings.
  Network load() const;

 private:
  NetworkFiles files_;
  std::optional<Shape> input_;
  int classes_ = 0;
};

}  // namespace fastnet::tools
