#include "fastnet/launch/hosts.h"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <regex>
#include <sstream>

#include "fastnet/core/cores.h"
#include "fastnet/core/error.h"
#include "fastnet/cuda/backend.h"
#include "parser/text.h"

namespace fastnet::launch {
namespace {

constexpr size_t kMostHosts = 1 << 16;
constexpr size_t kLongestName = 300;

[[noreturn]] void refuse_node_list(const std::string& list) {
  throw InputError(fmt::format("SLURM_JOB_NODELIST: cannot read {}; pass --hostfile instead",
                               parser::quote(list)));
}

// A name may hold several lists: "rack[1-2]node[1-4]".
void expand_name(const std::string& name, std::vector<std::string>& hosts) {
  static const std::regex range_form(R"((\d{1,9})(?:-(\d{1,9}))?)");
  const size_t open = name.find('[');
  const size_t close = name.find(']');
  if (open == close) return hosts.push_back(name);
  if (close == std::string::npos || close < open) refuse_node_list(name);
  std::istringstream ranges(name.substr(open + 1, close - open - 1));
  for (std::string range; std::getline(ranges, range, ',');) {
    std::smatch ends;
    if (!std::regex_match(range, ends, range_form)) refuse_node_list(name);
    const int last = std::stoi(ends[ends[2].matched ? 2 : 1]);
    for (int i = std::stoi(ends[1]); i <= last; ++i) {
      if (hosts.size() == kMostHosts) refuse_node_list(name);
      expand_name(fmt::format("{}{:0{}}{}", name.substr(0, open), i, ends[1].length(),
                              name.substr(close + 1)),
                  hosts);
    }
  }
}

bool has_active_rdma_port() {
  glob_t found{};
  glob("/sys/class/infiniband/*/ports/*/state", 0, nullptr, &found);
  const bool active = std::any_of(found.gl_pathv, found.gl_pathv + found.gl_pathc, [](char* path) {
    std::string state;
    std::getline(std::ifstream(path), state);
    return state.ends_with(" ACTIVE");
  });
  globfree(&found);
  return active;
}

}  // namespace

std::vector<std::string> parse_hostfile(const std::string& text, const std::string& path) {
  // MPICH's "host:8" is read too. A name that began with a dash would reach ssh as a flag.
  static const std::regex host_form(R"((\w[\w.@-]*)(:\d+)?)");
  std::vector<std::string> hosts;
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::istringstream words(line.substr(0, line.find('#')));
    std::string word;
    if (!(words >> word)) continue;
    std::smatch parts;
    if (word.size() > kLongestName || !std::regex_match(word, parts, host_form)) {
      throw InputError(fmt::format("{}:{}: {} is not a host; give one name or IPv4 address a line",
                                   path, number, parser::quote(word)));
    }
    if (std::ranges::count(hosts, parts[1].str()) == 0) hosts.push_back(parts[1]);
    if (words >> word && word.find('=') == std::string::npos && word != "slots") {
      throw InputError(fmt::format("{}:{}: {} follows the host; give one host a line", path, number,
                                   parser::quote(word)));
    }
  }
  if (hosts.empty()) throw InputError(path + ": names no host; give one name or address a line");
  return hosts;
}

std::vector<std::string> expand_node_list(const std::string& list) {
  std::vector<std::string> hosts;
  std::string name;
  bool in_brackets = false;
  for (const char c : list + ",") {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (c != ',' || in_brackets) {
      name += c;
    } else if (!name.empty()) {
      expand_name(name, hosts);
      name.clear();
    }
  }
  if (in_brackets || hosts.empty()) refuse_node_list(list);
  return hosts;
}

HostReport HostReport::of_this_host() {
  return {.gpus = static_cast<int>(cuda::find_gpus().gpus.size()),
          .cores = cores_in_affinity_mask(),
          .rdma = has_active_rdma_port(),
          .interfaces = dist::list_interfaces()};
}

std::string HostReport::json() const {
  nlohmann::json listed = nlohmann::json::array();
  for (const dist::Interface& each : interfaces) {
    if (dist::is_host_only(each.name)) continue;
    listed.push_back({each.name, each.address, each.subnet, each.megabits});
  }
  return nlohmann::json{{"gpus", gpus}, {"cores", cores}, {"rdma", rdma}, {"interfaces", listed}}
      .dump();
}

std::optional<HostReport> HostReport::parse(const std::string& json) {
  try {
    const auto object = nlohmann::json::parse(json);
    HostReport report{object.at("gpus").get<int>(),
                      object.at("cores").get<int>(),
                      object.at("rdma").get<bool>(),
                      {}};
    for (const auto& each : object.at("interfaces")) {
      report.interfaces.push_back({each.at(0).get<std::string>(), each.at(1).get<std::string>(),
                                   each.at(2).get<std::string>(), each.at(3).get<int64_t>()});
    }
    return report;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace fastnet::launch
