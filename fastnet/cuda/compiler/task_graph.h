#pragma once

#include <map>
#include <vector>

#include "fastnet/graph/passes/fusion.h"

namespace fastnet::cuda {

// A step's tasks in running order, and which of them write and read each tensor.
class TaskGraph {
 public:
  TaskGraph() = default;
  explicit TaskGraph(std::vector<Task> tasks);

  const std::vector<Task>& all() const { return tasks_; }
  const Task* writer(Value value) const;  // null for weights
  std::vector<const Task*> readers(Value value) const;
  const Task* only_reader(Value value) const;  // null if there are none or several

 private:
  std::vector<Task> tasks_;
  std::map<int, size_t> writers_;
  std::multimap<int, size_t> readers_;
};

}  // namespace fastnet::cuda
