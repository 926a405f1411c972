#pragma once

#include <string>
#include <vector>

#include "fastnet/data/data_set.h"

namespace fastnet::report {

// Keeps the test images that a network is most wrong about.
class Mistakes {
 public:
  static constexpr size_t kShown = 24;

  Mistakes(nn::Task task, std::vector<std::string> classes)
      : task_(task), classes_(std::move(classes)) {}

  // `targets` is empty for one class.
  void add(uint32_t id, int32_t label, std::span<const float> outputs,
           std::span<const float> targets);
  // Their pictures, as the network saw them, with what was wanted and what it gave.
  std::string html(const data::Split& split, const Preprocessing& preprocessing) const;

 private:
  struct Mistake {
    double size = 0;
    uint32_t id = 0;
    std::string caption;  // HTML
  };

  nn::Task task_;
  std::vector<std::string> classes_;
  std::vector<Mistake> worst_;  // the worst first
};

}  // namespace fastnet::report
