// Keeps the manual's commands true.

#include <fmt/core.h>

#include <sstream>

#include "fastnet/core/file.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

// The commands of a page's shell blocks, each on one line.
std::vector<std::string> commands_of(const std::string& page) {
  std::istringstream text(read_file(source_dir() + "/" + page, 1 << 20));
  std::vector<std::string> commands;
  bool inside = false;
  std::string command;
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with("```")) {
      inside = line == "```sh";
    } else if (inside && line.ends_with('\\')) {
      command += line.substr(0, line.size() - 1);
    } else if (inside) {
      commands.push_back(command + line);
      command.clear();
    }
  }
  return commands;
}

TEST_CASE("the manual's first run works as written, on smaller data") {
  const Workspace dir;
  dir.write_data("small", kTrainSamples, 10);
  dir.write("configs/fashion.cfg", read_file(source_dir() + "/configs/fashion.cfg", 1 << 20));
  const std::string fashion = "/usr/share/datasets/fashion-mnist";
  for (std::string command : commands_of("docs/first-run.md")) {
    if (const size_t at = command.find(fashion); at != std::string::npos) {
      command.replace(at, fashion.size(), "small");
    }
    if (command.starts_with("mpirun -n 3 ")) command.replace(0, 12, mpirun(3));
    dir.succeed(command);
  }
  CHECK(dir.outcome("runs/first")["status"] == "finished");
  CHECK(dir.outcome("runs/first")["samples"] == 4 * kTrainSamples);
  CHECK(dir.has("runs/first/report.html"));
  CHECK(dir.has("runs/first/latest/weights.safetensors"));
}

// Checks the flags that follow `fastnet COMMAND`, and returns how many there were.
int check_flags(const Workspace& dir, const std::string& command) {
  if (command.starts_with("python -m fastnet convert")) return 0;  // tests/python runs these
  std::istringstream words(command);
  std::string word;
  while (words >> word && word != "fastnet") {
  }
  if (!(words >> word) || word.starts_with('-') || word == "&&") return 0;
  std::string help = dir.succeed(fmt::format("fastnet {} --help", word)).out;
  if (word == "launch") help += dir.succeed("fastnet launch train --help").out;
  int flags = 0;
  while (words >> word && word != "#") {
    if (!word.starts_with("--")) continue;
    CHECK_THAT(help, ContainsSubstring(word.substr(0, word.find('='))));
    ++flags;
  }
  return flags;
}

TEST_CASE("every command and flag in the manual exists") {
  const Workspace dir;
  std::vector<std::string> pages{"README.md"};
  for (const DirectoryEntry& entry : list_directory(source_dir() + "/docs")) {
    pages.push_back("docs/" + entry.name);
  }
  int flags = 0;
  for (const std::string& page : pages) {
    for (const std::string& command : commands_of(page)) {
      CAPTURE(page, command);
      flags += check_flags(dir, command);
    }
  }
  CHECK(flags > 50);
}

}  // namespace
}  // namespace fastnet::test
