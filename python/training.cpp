#include "python/training.h"

#include <algorithm>
#include <csignal>

#include "fastnet/core/format.h"
#include "fastnet/runtime/process.h"

namespace fastnet::python {
namespace {

// While it lives, the signal asks for an orderly stop. Then Python's handler is back.
class BorrowedSignal {
 public:
  BorrowedSignal(int signal, bool once) : signal_(signal) {
    sigaction(signal, nullptr, &previous_);
    stop_on_signal(signal, once);
  }
  ~BorrowedSignal() { sigaction(signal_, &previous_, nullptr); }
  BorrowedSignal(const BorrowedSignal&) = delete;
  BorrowedSignal& operator=(const BorrowedSignal&) = delete;

 private:
  int signal_;
  struct sigaction previous_ {};
};

// The flags that are not among settings_of(). Returns whether `name` is one of them.
bool set_other_flag(TrainOptions& options, const std::string& name,
                    const std::vector<std::string>& values) {
  ComputeOptions& compute = options.job.compute;
  if (name == "plugin") {
    options.network.plugins = values;
  } else if (name == "set") {
    options.network.overrides.keys = values;
  } else if (name == "disable-pass") {
    compute.disabled_passes = values;
  } else if (name == "checkpoint-dir" || name == "resume") {
    options.checkpoint_dir = values.back();
    options.must_resume = name == "resume";
  } else if (name == "device") {
    compute.device = values.back();
  } else if (name == "threads") {
    from_text(name, values.back(), compute.threads);
  } else if (name == "strict") {
    from_text(name, values.back(), options.network.strict);
  } else {
    return false;
  }
  return true;
}

TrainOptions options_from(const std::string& network, const Flags& flags) {
  TrainOptions options{.network = {.path = network}};
  const std::vector<Setting> settings = settings_of(options);
  for (const Setting& setting : settings) options.omitted.insert(setting.name);
  for (const auto& [name, values] : flags) {
    if (values.empty() || set_other_flag(options, name, values)) continue;
    const auto setting = std::ranges::find(settings, name, &Setting::name);
    if (setting == settings.end()) {
      throw InputError("there is no flag --" + name + "; see `fastnet train --help`");
    }
    for (const std::string& value : values) setting->parse(value);
    options.omitted.erase(name);
  }
  // The limit counts from the start of the process, which may have been days ago.
  if (options.max_minutes > 0) options.max_minutes += seconds_since_start() / 60;
  return options;
}

}  // namespace

std::optional<std::string> train_with_flags(
    const std::string& network, const Flags& flags,
    const std::function<bool(const std::string& report)>& on_report) {
  TrainOptions options = options_from(network, flags);
  options.on_report = [&](const checkpoint::Record& report) { return on_report(report.json()); };
  const BorrowedSignal interrupt(SIGINT, true);
  const BorrowedSignal preemption(SIGUSR1, false);
  const std::optional<Outcome> outcome = train(options);
  return outcome ? std::optional(outcome->record().json()) : std::nullopt;
}

}  // namespace fastnet::python
