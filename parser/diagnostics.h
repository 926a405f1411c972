#pragma once

#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace fastnet::parser {

struct Place {
  std::string file;
  int line = 0;  // from 1; 0 stands for the whole file
  // For a line of a block: `in block "b" used at line 60`.
  std::shared_ptr<const std::string> use;

  bool operator<(const Place& other) const {
    return std::tie(file, line) < std::tie(other.file, other.line);
  }
};

// "net.cfg:14", and then the use if there is one
std::string to_string(const Place& place);

// Collects what is wrong with a network's files, so that all of it is reported in one go.
class Diagnostics {
 public:
  // Past this, a file is of some other kind and its remaining faults are of no interest.
  static constexpr size_t kMaxErrors = 500;

  void error(const Place& place, std::string message);
  void warn(const Place& place, std::string message);

  bool failed() const { return !errors_.empty(); }
  bool full() const { return errors_.size() >= kMaxErrors; }
  // Each as "file:line: message", in the order of the lines.
  std::vector<std::string> warnings() const;
  // Errors and warnings together, one a line: a warning often explains an error.
  std::string report() const;

 private:
  using Messages = std::set<std::pair<Place, std::string>>;

  static void add(Messages& messages, const Place& place, std::string message);

  Messages errors_;
  Messages warnings_;
};

}  // namespace fastnet::parser
