#include "fastnet/launch/launch.h"

#include <fmt/core.h>

#include "fastnet/cluster/supervision.h"
#include "fastnet/core/error.h"
#include "fastnet/launch/hosts.h"
#include "parser/text.h"
#include "tools/command.h"

namespace fastnet::tools {
namespace {

class Launch : public Command {
  void declare(Flags& flags) override {
    flags_ = flags;
    flags.add("--hostfile", options_.hostfile,
              "A host on each line; by default the Slurm allocation, or else this machine");
    flags.add("--workers", options_.workers, "For each host; by default its GPUs, or 1");
    flags.add("--ulfm", options_.ulfm, "Outlive a worker; by default unless that displaces UCX");
    flags.add("--env", options_.forwarded, "Also pass this variable on; may be repeated");
    flags.add("--host-timeout", options_.host_timeout, "Seconds of silence that make a rank lost");
    flags.add("--dry-run", options_.dry_run, "Print the mpirun command, and do not run it");
    flags.add("--probe", probe_, "Describe this host to the launch that asks").group("");
    flags.take_rest("Then comes the command to run, as in `fastnet launch train NET.cfg ...`.");
  }

  void run() override {
    if (probe_) {
      const cluster::Notice answer{.kind = cluster::Notice::Kind::host,
                                   .text = launch::HostReport::of_this_host().json()};
      return fmt::print("{}", answer.line());
    }
    const std::vector<std::string> words = flags_.value().rest();
    if (words.empty()) throw InputError("name a command, as in `fastnet launch train NET.cfg ...`");
    if (words[0].starts_with('-')) {
      throw InputError(fmt::format(
          "`fastnet launch` has no flag {}; the command's own flags come after its name, and "
          "`fastnet launch --help` lists the others",
          parser::quote(words[0])));
    }
    std::vector<const char*> argv{"fastnet"};
    for (const std::string& word : words) argv.push_back(word.c_str());
    // Parsing it here finds a bad flag before any host is contacted.
    parse_command_line(static_cast<int>(argv.size()), argv.data(), [&](Command& command) {
      if (!command.is_job()) {
        throw InputError(
            fmt::format("`fastnet {}` is one process; run it without launch", words[0]));
      }
      launch::JobShape job = command.job_shape();
      job.arguments = words;
      launch::supervise(options_, job);
    });
  }

  std::optional<Flags> flags_;
  launch::LaunchOptions options_;
  bool probe_ = false;
};

const Registration<Launch> kLaunch("launch",
                                   "Run train on this machine or a cluster, and see it through");

}  // namespace
}  // namespace fastnet::tools
