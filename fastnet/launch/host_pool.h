#pragma once

#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fastnet/launch/child.h"

namespace fastnet::launch {

// The hosts that a launch may use, and which of them answer. It rereads the hostfile, and keeps
// probing those that do not. No call blocks. Times are in seconds.
class HostPool {
 public:
  // Throws an InputError for a bad hostfile. Both arguments must outlive it.
  HostPool(const LaunchOptions& options, const Site& site);

  void poll(double now);
  // After a fault, no host counts until it has answered again.
  void doubt_all();
  // Whether a first answer, or failure, is still to come from any host but these.
  bool awaits_any_but(const std::set<std::string>& hosts = {}) const;

  std::vector<Host> usable() const;           // the longest-serving first, since it has rank 0
  std::vector<std::string> absences() const;  // "node3: ssh: connection refused"

 private:
  struct Entry {
    std::string name;
    std::optional<HostReport> report;
    std::unique_ptr<Child> probe;
    double probe_at = 0;  // when the present one began, or the next may
    bool failed = false;
    std::string why;  // the last probe's first words
  };

  void take_names(const std::vector<std::string>& names);
  void reread_hostfile(double now);
  void poll_probe(Entry& entry, double now);

  const LaunchOptions& options_;
  const Site& site_;
  std::list<Entry> entries_;
  double reread_at_ = 0;
  std::string hostfile_error_;
};

}  // namespace fastnet::launch
