#include "tools/flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>

#include "fastnet/cluster/main.h"
#include "fastnet/core/error.h"
#include "fastnet/core/format.h"
#include "fastnet/core/log.h"
#include "fastnet/dist/launcher.h"
#include "parser/text.h"
#include "parser/values.h"
#include "tools/command.h"
#include "tools/config_file.h"

namespace fastnet::tools {
namespace {

// CLI11 would demand these before the --config file has had its say.
std::vector<const CLI::Option*>& required_options() {
  static std::vector<const CLI::Option*> all;
  return all;
}

// Each flag that is another's alias, with the other's name.
std::vector<std::pair<const CLI::Option*, std::string>>& aliases() {
  static std::vector<std::pair<const CLI::Option*, std::string>> all;
  return all;
}

template <class Number>
Flag add_number(CLI::App& app, const std::string& name, Number& value, const std::string& help) {
  CLI::Option* option = app.add_option_function<std::string>(
      name, [&value, name](const std::string& text) { from_text(name, text, value); }, help);
  option->type_name(std::is_integral_v<Number> ? "N" : "X");
  if (value > 0) option->default_str(to_text(value));
  return Flag(option);
}

// `typed` is what `app` did not expect: a flag, a command or one argument too many.
std::string describe_stray(const CLI::App& app, const std::string& typed) {
  const bool is_flag = typed.starts_with('-');
  const bool is_root = app.get_parent() == nullptr;
  const std::string word = is_flag ? typed.substr(0, typed.find('=')) : typed;
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  const std::string program = is_root ? "fastnet" : "fastnet " + app.get_name();
  const std::string hint = parser::suggestion(word, known);
  const char* other_kind = is_root ? "has no command" : "takes no further argument, such as";
  return fmt::format("`{}` {} {}{}", program, is_flag ? "has no flag" : other_kind,
                     parser::quote(word), hint.empty() ? "; see `" + program + " --help`" : hint);
}

// The original fastnet's flags are spelt with underscores.
CLI::Option* find_option(CLI::App& app, std::string key) {
  if (CLI::Option* option = app.get_option_no_throw("--" + key)) return option;
  std::ranges::replace(key, '-', '_');
  return app.get_option_no_throw("--" + key);
}

// The flags on the command line, and their aliases.
std::set<const CLI::Option*> typed_options(const CLI::App& app) {
  std::set<const CLI::Option*> typed;
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() > 0) typed.insert(option);
    for (const auto& [alias, name] : aliases()) {
      const CLI::Option* other = alias == option ? app.get_option_no_throw(name) : nullptr;
      if (other != nullptr && option->count() + other->count() > 0) typed.insert({option, other});
    }
  }
  return typed;
}

// What the flag would be given on the command line.
std::vector<std::string> values_for(const CLI::Option& option, const ConfigEntry& entry) {
  const std::string all = parser::join(entry.values, ",");
  if (option.get_expected_min() > 0) {
    if (option.get_items_expected_max() > 1 || entry.values.size() == 1) return entry.values;
    return {entry.key == "train-range" || entry.key == "test-range" ? "[" + all + "]" : all};
  }
  const std::optional<bool> on = parser::parse_boolean(all);
  if (on) return {*on != entry.key.starts_with("no-") ? "true" : "false"};
  if (parser::parse_integer(all) && !entry.key.starts_with("no-")) return {all};  // a count
  throw InputError(fmt::format("{} is true or false, not {}", entry.key, parser::quote(all)));
}

void apply_config_file(CLI::App& app, const std::string& path) {
  const std::set<const CLI::Option*> typed = typed_options(app);
  for (const ConfigEntry& entry : read_config_file(path)) {
    CLI::Option* option = find_option(app, entry.key);
    if (entry.key == "config" || entry.key == "help") {
      throw InputError(fmt::format("{}: --{} belongs on the command line", entry.place, entry.key));
    }
    if (option == nullptr) {
      throw InputError(entry.place + ": " + describe_stray(app, "--" + entry.key));
    }
    std::vector<std::string> later;
    if (typed.contains(option)) {
      // The command line wins. Under --set it does so key by key, by coming last.
      if (entry.key != "set") continue;
      later = option->results();
      option->clear();
    }
    if (option->count() > 0) {
      throw InputError(fmt::format("{}: \"{}\" is set twice; remove one", entry.place, entry.key));
    }
    try {
      option->add_result(values_for(*option, entry));
      option->add_result(later);
      option->run_callback();
    } catch (const std::runtime_error& error) {
      throw InputError(fmt::format("{}: {}", entry.place, error.what()));
    }
  }
}

void check_required(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() == 0 && std::ranges::count(required_options(), option) > 0) {
      throw InputError(fmt::format("{} is required; see `fastnet {} --help`", option->get_name(),
                                   app.get_name()));
    }
  }
}

// Returns false if the user only asked for help or the version.
bool parse(CLI::App& app, int argc, const char* const* argv) {
  try {
    app.parse(argc, argv);
    return true;
  } catch (const CLI::Success& request) {
    if (dist::launcher_seat().rank == 0) app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const CLI::App& at = chosen.empty() || !app.remaining().empty() ? app : *chosen.front();
    if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr && !at.remaining().empty()) {
      throw InputError(describe_stray(at, at.remaining().front()));
    }
    const std::string command = chosen.empty() ? "" : " " + chosen.front()->get_name();
    throw InputError(fmt::format("{}; see `fastnet{} --help`", error.what(), command));
  }
}

}  // namespace

Flag& Flag::required() {
  required_options().push_back(option_);
  return *this;
}

Flag& Flag::choices(const std::vector<std::string>& names) {
  option_->check(CLI::IsMember(names));
  return *this;
}

Flag& Flag::joined() {
  option_->join(',');
  return *this;
}

Flag& Flag::same_as(const std::string& other) {
  aliases().emplace_back(option_, other);
  return *this;
}

Flag& Flag::group(const std::string& heading) {
  option_->group(heading);
  return *this;
}

Flag Flags::add(const std::string& name, std::string& value, const std::string& help) {
  return Flag(app_->add_option(name, value, help)->default_str(value));
}

Flag Flags::add(const std::string& name, std::vector<std::string>& values,
                const std::string& help) {
  // A repeatable flag takes one value each time, so that it cannot swallow an argument.
  return Flag(app_->add_option(name, values, help)->allow_extra_args(!name.starts_with('-')));
}

Flag Flags::add(const std::string& name, bool& value, const std::string& help) {
  return Flag(app_->add_flag(name, value, help));
}

Flag Flags::add(const std::string& name, std::optional<bool>& value, const std::string& help) {
  const std::string with_opposite = name + ",!--no-" + name.substr(2);
  return Flag(app_->add_flag_function(
      with_opposite, [&value](int64_t balance) { value = balance > 0; }, help));
}

Flag Flags::add(const std::string& name, int& value, const std::string& help) {
  return add_number(*app_, name, value, help);
}

Flag Flags::add(const std::string& name, int64_t& value, const std::string& help) {
  return add_number(*app_, name, value, help);
}

Flag Flags::add(const std::string& name, double& value, const std::string& help) {
  return add_number(*app_, name, value, help);
}

Flag Flags::add(const std::string& name, const std::string& value_name,
                const std::function<void(const std::string&)>& parse, const std::string& help) {
  const auto parse_or_blame = [name, parse](const std::string& text) {
    try {
      parse(text);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", name, error.what()));
    }
  };
  return Flag(
      app_->add_option_function<std::string>(name, parse_or_blame, help)->type_name(value_name));
}

bool Flags::given(const std::string& name) const {
  const CLI::Option* option = app_->get_option_no_throw(name);
  return option != nullptr && option->count() > 0;
}

void Flags::take_rest(const std::string& help) { app_->prefix_command()->footer(help); }

std::vector<std::string> Flags::rest() const { return app_->remaining(); }

void run_command_line(int argc, const char* const* argv) {
  parse_command_line(argc, argv, &Command::run);
}

void parse_command_line(int argc, const char* const* argv,
                        const std::function<void(Command&)>& act) {
  CLI::App app("Trains convolutional networks described by .cfg files.", "fastnet");
  app.set_version_flag("--version", "fastnet " FASTNET_VERSION);
  app.require_subcommand(0, 1);
  std::ranges::sort(commands(), {}, &CommandEntry::name);
  std::string config_file;
  int verbosity = 0;
  for (const CommandEntry& entry : commands()) {
    CLI::App* sub = app.add_subcommand(entry.name, entry.summary);
    Flags flags(*sub);
    entry.command->declare(flags);
    sub->add_option("--config", config_file, "A YAML file of flags; the command line wins");
    sub->add_flag("-v,--verbose", verbosity, "Log more, such as the choice of kernels; twice, all");
  }
  if (!parse(app, argc, argv)) return;
  if (app.get_subcommands().empty()) throw InputError("name a command; see `fastnet --help`");

  CLI::App& chosen = *app.get_subcommands().front();
  Command& command =
      *std::ranges::find(commands(), chosen.get_name(), &CommandEntry::name)->command;
  if (!command.is_job()) {
    if (dist::launcher_seat().rank != 0) return;
    work_alone();
  }
  if (!config_file.empty()) apply_config_file(chosen, config_file);
  check_required(chosen);
  if (verbosity > 0) log::set_level(verbosity == 1 ? log::Level::debug : log::Level::trace);
  act(command);
}

}  // namespace fastnet::tools
