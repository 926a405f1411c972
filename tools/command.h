#pragma once

// A command of the `fastnet` program is a class in a file of its own:
//
//   class Pack : public Command {
//     void declare(Flags& flags) override { flags.argument("OUT", out_, "The file to write"); }
//     void run() override { ... }
//     std::string out_;
//   };
//   const Registration<Pack> kPack("pack", "Decode a data set once");

#include <memory>
#include <string>
#include <vector>

#include "fastnet/launch/launch.h"
#include "tools/flags.h"

namespace fastnet::tools {

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  // Prints results on standard output. Fails by throwing: an InputError gives status 2.
  virtual void run() = 0;
  // Whether all of mpirun's ranks take part. If not, rank 0 alone runs it.
  virtual bool is_job() const { return false; }
  // For `fastnet launch`, which calls it in place of run().
  virtual launch::JobShape job_shape() { return {.least_ranks = 2}; }
};

struct CommandEntry {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

inline std::vector<CommandEntry>& commands() {
  static std::vector<CommandEntry> all;
  return all;
}

template <class T>
struct Registration {
  Registration(const char* name, const char* summary) noexcept {
    commands().push_back({name, summary, std::make_unique<T>()});
  }
};

}  // namespace fastnet::tools
