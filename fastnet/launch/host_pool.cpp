#include "fastnet/launch/host_pool.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "fastnet/cluster/supervision.h"
#include "fastnet/core/file.h"
#include "fastnet/core/log.h"
#include "parser/text.h"

namespace fastnet::launch {
namespace {

constexpr double kProbeSeconds = 30;
constexpr double kPauseSeconds = 5;  // between two probes of a host
constexpr double kRereadSeconds = 2;
constexpr int kMostProbes = 64;

std::vector<std::string> read_hostfile(const std::string& path) {
  constexpr uint64_t kMaxBytes = 1 << 20;
  return parse_hostfile(parser::join(parser::decode_lines(read_file(path, kMaxBytes)), "\n"), path);
}

}  // namespace

HostPool::HostPool(const LaunchOptions& options, const Site& site)
    : options_(options), site_(site) {
  if (!options.hostfile.empty()) {
    take_names(read_hostfile(options.hostfile));
  } else if (site.environment.contains("SLURM_JOB_NODELIST")) {
    take_names(expand_node_list(site.environment.at("SLURM_JOB_NODELIST")));
  } else {
    entries_.emplace_back().report = HostReport::of_this_host();
  }
}

void HostPool::take_names(const std::vector<std::string>& names) {
  const std::set<std::string> wanted(names.begin(), names.end());
  entries_.remove_if([&wanted](const Entry& entry) { return !wanted.contains(entry.name); });
  for (const std::string& name : names) {
    if (std::ranges::count(entries_, name, &Entry::name) == 0) entries_.emplace_back().name = name;
  }
}

// A slip in editing it must not end the run.
void HostPool::reread_hostfile(double now) {
  if (options_.hostfile.empty() || now < reread_at_) return;
  reread_at_ = now + kRereadSeconds;
  try {
    take_names(read_hostfile(options_.hostfile));
    hostfile_error_.clear();
  } catch (const InputError& error) {
    if (std::exchange(hostfile_error_, error.what()) == error.what()) return;
    log::warn("launch: {}; the hosts stay as they were", error.what());
  }
}

void HostPool::poll(double now) {
  reread_hostfile(now);
  auto probes = std::ranges::count_if(entries_, [](const Entry& e) { return e.probe != nullptr; });
  for (Entry& entry : entries_) {
    if (entry.probe) {
      poll_probe(entry, now);
    } else if (!entry.report && now >= entry.probe_at && probes++ < kMostProbes) {
      entry.probe = std::make_unique<Child>(probe_command(entry.name, options_, site_), SIGTERM);
      entry.probe_at = now;
      entry.why.clear();
    }
  }
  // One that has been away goes to the back, so that its return does not move rank 0.
  entries_.sort([](const Entry& one, const Entry& other) { return !one.failed && other.failed; });
}

void HostPool::poll_probe(Entry& entry, double now) {
  const auto out = [&entry](const std::string& line) {
    const size_t mark = line.find(cluster::Notice::kMark);
    if (mark == std::string::npos) return;
    const auto notice = cluster::Notice::parse(std::string_view(line).substr(mark));
    if (notice && notice->kind == cluster::Notice::Kind::host) {
      entry.report = HostReport::parse(notice->text);
    }
  };
  const auto err = [&entry](const std::string& line) {
    constexpr size_t kEnough = 160;
    if (line.empty() || line.starts_with("---") || entry.why.size() > kEnough) return;
    entry.why += (entry.why.empty() ? "" : " ") + line;
  };
  const bool ended = entry.probe->poll(out, err).has_value();
  if (!ended && now < entry.probe_at + kProbeSeconds) return;
  entry.probe.reset();
  entry.probe_at = now + kPauseSeconds;
  entry.failed = !entry.report;
}

void HostPool::doubt_all() {
  for (Entry& entry : entries_) {
    if (entry.name.empty() || !entry.report) continue;
    entry.report.reset();
    entry.probe.reset();
    entry.probe_at = 0;
  }
}

bool HostPool::awaits_any_but(const std::set<std::string>& hosts) const {
  return std::ranges::any_of(entries_, [&hosts](const Entry& entry) {
    return !entry.report && !entry.failed && !hosts.contains(entry.name);
  });
}

std::vector<Host> HostPool::usable() const {
  std::vector<Host> hosts;
  for (const Entry& entry : entries_) {
    if (entry.report) hosts.push_back({entry.name, *entry.report});
  }
  return hosts;
}

std::vector<std::string> HostPool::absences() const {
  std::vector<std::string> lines;
  for (const Entry& entry : entries_) {
    if (entry.report) continue;
    lines.push_back(entry.name + " does not answer" + (entry.why.empty() ? "" : ": " + entry.why));
  }
  return lines;
}

}  // namespace fastnet::launch
