#pragma once

// The command line. This thin face on CLI11 keeps its slow header in one file.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace fastnet::tools {

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag& required();  // on the command line or in the --config file
  Flag& choices(const std::vector<std::string>& names);
  Flag& group(const std::string& heading);  // in --help
  Flag& joined();                           // may be repeated, which puts commas between its values
  Flag& same_as(const std::string& other);  // on the command line, either overrules both in a file

 private:
  CLI::Option* option_;
};

// The flags of one command. Each writes to a variable, whose present value is its default.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(&app) {}

  // A name is "--batch-size", or "--batch-size,--batch_size" with an alias. One without dashes,
  // such as "NET.cfg", is a positional argument.
  Flag add(const std::string& name, std::string& value, const std::string& help);
  Flag add(const std::string& name, std::vector<std::string>& values, const std::string& help);
  Flag add(const std::string& name, bool& value, const std::string& help);
  Flag add(const std::string& name, std::optional<bool>& value, const std::string& help);
  Flag add(const std::string& name, int& value, const std::string& help);
  Flag add(const std::string& name, int64_t& value, const std::string& help);
  Flag add(const std::string& name, double& value, const std::string& help);
  // `parse` throws an InputError, to which the flag's name is added.
  Flag add(const std::string& name, const std::string& value_name,
           const std::function<void(const std::string&)>& parse, const std::string& help);

  template <class T>
  Flag argument(const std::string& name, T& value, const std::string& help) {
    return add(name, value, help).required();
  }

  // Leaves the first argument and all that follows it unread, for rest().
  void take_rest(const std::string& help);
  std::vector<std::string> rest() const;

  // After parsing: whether the command line or the --config file set it.
  bool given(const std::string& name) const;

 private:
  CLI::App* app_;
};

class Command;

// Parses the command line and hands over the command that it names, unless it asks for help.
void parse_command_line(int argc, const char* const* argv,
                        const std::function<void(Command&)>& act);
// Parses the command line and runs the command that it names.
void run_command_line(int argc, const char* const* argv);

}  // namespace fastnet::tools
