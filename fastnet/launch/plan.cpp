#include "fastnet/launch/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <string_view>

#include "fastnet/cluster/supervision.h"
#include "fastnet/core/error.h"

namespace fastnet::launch {
namespace {

void append(std::vector<std::string>& words, const std::vector<std::string>& more) {
  words.insert(words.end(), more.begin(), more.end());
}

std::string value_of(const Environment& environment, const std::string& name) {
  return environment.contains(name) ? environment.at(name) : "";
}

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=:,./@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

bool in_slurm(const Site& site) { return site.environment.contains("SLURM_JOB_NODELIST"); }

// sshd gives the ranks a bare environment, and mpirun adds only Open MPI's own variables.
void forward_environment(Command& command, const LaunchOptions& options, const Site& site) {
  constexpr std::array<std::string_view, 14> kPrefixes = {"PATH=",       "LD_LIBRARY_PATH=",
                                                          "LD_PRELOAD=", "XDG_CACHE_HOME=",
                                                          "FASTNET_",    "CUDA_",
                                                          "CUDNN_",      "CUBLAS",
                                                          "NCCL_",       "UCX_",
                                                          "FI_",         "OMP_",
                                                          "DNNL_",       "ONEDNN_"};
  for (const auto& [name, value] : command.environment) {
    if (name == "CUDA_VISIBLE_DEVICES" && in_slurm(site)) continue;  // each node has its own
    const auto matches = [entry = name + "="](auto prefix) { return entry.starts_with(prefix); };
    if (std::ranges::any_of(kPrefixes, matches) ||
        std::ranges::count(options.forwarded, name) > 0) {
      append(command.words, {"-x", name});
    }
  }
}

Command start_mpirun(const Site& site) {
  Command command{{site.mpirun, "--bind-to", "none"}, site.environment};
  Environment& environment = command.environment;
  environment.erase("PRTE_MCA_prte_default_hostfile");  // it would veto hosts that are added
  environment.insert({{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                      // With these, a host that is cut off ends its own ranks.
                      {"PRTE_MCA_oob_tcp_keepalive_time", "15"},
                      {"PRTE_MCA_oob_tcp_keepalive_intvl", "5"},
                      {"PRTE_MCA_oob_tcp_keepalive_probes", "4"}});
  if (in_slurm(site)) environment.insert({"SLURM_OVERLAP", "1"});  // probes run beside the job
  return command;
}

class Planner {
 public:
  Planner(const std::vector<Host>& hosts, const JobShape& job, const LaunchOptions& options,
          const Site& site)
      : hosts_(hosts),
        job_(job),
        options_(options),
        site_(site),
        plan_{start_mpirun(site), {}, {}} {}

  Plan make() {
    const bool per_node = job_.master_per_node || (job_.may_choose_masters && hosts_.size() > 1);
    place_ranks(per_node);
    choose_fault_tolerance();
    choose_interfaces();
    enable_cuda_transport();
    if (!hosts_[0].name.empty()) forward_environment(plan_.command, options_, site_);
    append(words(), {site_.program});
    append(words(), job_.arguments);
    if (per_node && !job_.master_per_node) append(words(), {"--masters", "per-node"});
    return plan_;
  }

 private:
  std::vector<std::string>& words() { return plan_.command.words; }
  Environment& environment() { return plan_.command.environment; }

  int workers_on(const Host& host) const {
    if (options_.workers > 0) return options_.workers;
    return job_.uses_every_gpu ? std::max(1, host.report.gpus) : 1;
  }

  // Masters are the first ranks, each on a host of its own while there are enough, unless every
  // host has one: then each is the first of its host.
  void place_ranks(bool per_node) {
    int workers = 0;
    for (const Host& host : hosts_) workers += workers_on(host);
    const bool single_process = workers == 1 && job_.masters == 1 && job_.least_ranks == 1;
    const int leading = job_.sync || per_node || single_process ? 0 : job_.masters;
    std::vector<std::string>& ranks = plan_.rank_hosts;
    for (int i = 0; i < leading; ++i) ranks.push_back(hosts_[i % hosts_.size()].name);
    std::vector<std::string> slots;
    for (const Host& host : hosts_) {
      const int workers_here = workers_on(host);
      ranks.insert(ranks.end(), workers_here + (per_node ? 1 : 0), host.name);
      const auto here = std::ranges::count(ranks, host.name);
      slots.push_back(fmt::format("{}:{}", host.name, here));
      plan_.notes.push_back(fmt::format(
          "{} has {} GPU(s) and {} core(s), and gets {} worker(s){}",
          host.name.empty() ? "this machine" : host.name, host.report.gpus, host.report.cores,
          workers_here,
          here > workers_here ? fmt::format(" and {} master(s)", here - workers_here) : ""));
    }

    append(words(), {"-n", std::to_string(ranks.size())});
    if (hosts_[0].name.empty()) return append(words(), {"--oversubscribe"});
    const bool in_blocks = leading <= 1;
    const std::string mapping = in_blocks ? "slot" : "seq";
    // Slurm counts a slot for each task, and an allocation may have asked for one task a node.
    append(words(), {"--host", fmt::format("{}", fmt::join(in_blocks ? slots : ranks, ",")),
                     "--map-by", in_slurm(site_) ? mapping + ":oversubscribe" : mapping});
  }

  // ULFM works only with ob1, which cannot use an RDMA network as UCX does.
  void choose_fault_tolerance() {
    // scripts/env sets ob1 as a default, and says so, since it cannot see the other hosts.
    std::string pml = value_of(environment(), "OMPI_MCA_pml");
    if (pml == value_of(environment(), "FASTNET_DEFAULT_PML")) pml.clear();
    const bool rdma = hosts_.size() > 1 && std::ranges::all_of(hosts_, [](const Host& host) {
                        return host.report.rdma;
                      });
    const bool ucx = pml == "ucx" || (pml.empty() && rdma && site_.has_ucx);
    if (options_.ulfm == true && !site_.has_ulfm) {
      throw InputError("--ulfm: this MPI does not have it; build fastnet with Open MPI 5");
    }
    if (options_.ulfm.value_or(site_.has_ulfm && !ucx)) {
      append(words(), {"--with-ft", "ulfm"});
      environment()["OMPI_MCA_pml"] = "ob1";
      plan_.notes.emplace_back("ULFM is on, so the job outlives a worker");
      return;
    }
    plan_.notes.push_back(fmt::format("ULFM is off ({}), so a dead worker costs a restart",
                                      options_.ulfm ? "--no-ulfm"
                                      : ucx         ? "it would displace UCX"
                                                    : "this MPI does not have it"));
    if (!ucx) return;
    environment()["OMPI_MCA_pml"] = "ucx";
    if (!environment().contains("FASTNET_DEFAULT_PML")) return;
    environment().erase("UCX_MEM_EVENTS");
    environment().erase("UCX_MEM_MMAP_HOOK_MODE");
  }

  void choose_interfaces() {
    if (hosts_.size() == 1) return;
    if (site_.interfaces_chosen) {
      plan_.notes.emplace_back("the interfaces are as your settings of Open MPI say");
      return;
    }
    const std::string subnet = common_subnet(hosts_);
    if (subnet.empty()) {
      plan_.notes.emplace_back(
          "the hosts share no subnet, so all but host-only interfaces are used");
      return;
    }
    append(words(), {"--mca", "btl_tcp_if_include", subnet});
    std::set<std::string> names;
    for (const Host& host : hosts_) {
      names.insert(
          std::ranges::find(host.report.interfaces, subnet, &dist::Interface::subnet)->name);
    }
    if (names.size() == 1) environment().insert({"NCCL_SOCKET_IFNAME", "=" + *names.begin()});
    plan_.notes.push_back(
        fmt::format("the hosts talk over {} ({})", subnet, fmt::join(names, ", ")));
  }

  // scripts/env does the same where it finds a GPU, but a login node has none.
  void enable_cuda_transport() {
    const auto has_gpu = [](const Host& host) { return host.report.gpus > 0; };
    if (!std::ranges::all_of(hosts_, has_gpu) || !environment().contains("FASTNET_DEFAULT_PML"))
      return;
    const bool added = environment().insert({"OMPI_MCA_opal_cuda_support", "1"}).second;
    if (added && value_of(environment(), "OMPI_MCA_btl") == "^ofi,uct") {
      environment()["OMPI_MCA_btl"] += ",sm";
    }
  }

  const std::vector<Host>& hosts_;
  const JobShape& job_;
  const LaunchOptions& options_;
  const Site& site_;
  Plan plan_;
};

}  // namespace

std::string Command::text(const Environment& inherited) const {
  std::vector<std::string> shown;
  for (const auto& [name, value] : environment) {
    if (name == cluster::Supervision::kVariable) continue;
    if (inherited.contains(name) && inherited.at(name) == value) continue;
    shown.push_back(name + "=" + shell_word(value));
  }
  for (const std::string& word : words) shown.push_back(shell_word(word));
  return fmt::format("{}", fmt::join(shown, " "));
}

Plan make_plan(const std::vector<Host>& hosts, const JobShape& job, const LaunchOptions& options,
               const Site& site) {
  return Planner(hosts, job, options, site).make();
}

Command probe_command(const std::string& host, const LaunchOptions& options, const Site& site) {
  Command command = start_mpirun(site);
  append(command.words, {"-n", "1", "--host", host});
  forward_environment(command, options, site);
  append(command.words, {site.program, "launch", "--probe"});
  return command;
}

std::string common_subnet(const std::vector<Host>& hosts) {
  std::string best;
  int64_t best_megabits = -1;
  for (const dist::Interface& candidate : hosts[0].report.interfaces) {
    std::set<std::string> addresses;
    int64_t megabits = INT64_MAX;
    for (const Host& host : hosts) {
      const auto& own = host.report.interfaces;
      const auto found = std::ranges::find(own, candidate.subnet, &dist::Interface::subnet);
      if (found == own.end() || dist::is_host_only(found->name)) break;
      addresses.insert(found->address);
      megabits = std::min(megabits, found->megabits);
    }
    if (addresses.size() < hosts.size() || megabits <= best_megabits) continue;
    best = candidate.subnet;
    best_megabits = megabits;
  }
  return best;
}

}  // namespace fastnet::launch
