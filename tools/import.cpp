#include "fastnet/commands/import_weights.h"

#include <fmt/core.h>

#include "fastnet/checkpoint/record.h"
#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "parser/text.h"
#include "tools/command.h"
#include "tools/network_flags.h"

namespace fastnet::tools {
namespace {

std::vector<std::string> read_class_names(const std::string& path, int count) {
  constexpr uint64_t kMaxBytes = 1 << 26;
  std::vector<std::string> names;
  if (path.empty()) {
    for (int i = 0; i < count; ++i) names.push_back(std::to_string(i));
    return names;
  }
  for (const std::string& line : parser::decode_lines(read_file(path, kMaxBytes))) {
    if (!parser::trim(line).empty()) names.emplace_back(parser::trim(line));
  }
  if (std::ssize(names) != count) {
    throw InputError(fmt::format("{}: has {} names, but --classes is {}; write one on each line",
                                 path, names.size(), count));
  }
  return names;
}

class Import : public Command {
  void declare(Flags& flags) override {
    network_.declare(flags);
    flags.argument("WEIGHTS.safetensors", weights_, "PyTorch's weights, named as the layers are");
    flags.argument("RUN", run_, "The run directory to make");
    flags.add("--class-names", class_names_,
              "A file with a name on each line; by default 0, 1, ...");
    flags.add("--json", json_, "Print one JSON object");
  }

  void run() override {
    const Network network = network_.load();
    if (network.input_settings().mean.empty()) {
      log::warn(
          "the network sets no mean or std in its data layer, so it will see pixels of 0..255");
    }
    const ImportReport report = import_weights(
        network, weights_, read_class_names(class_names_, network.options().classes), run_);
    if (json_) {
      checkpoint::Record record;
      record.set("imported", report.taken)
          .set("missing", report.missing)
          .set("unused", report.unused);
      return fmt::print("{}\n", record.json());
    }
    for (const std::string& sentence : report.missing) fmt::print("not imported: {}\n", sentence);
    for (const std::string& name : report.unused) fmt::print("not used: {}\n", parser::quote(name));
    fmt::print("imported {} of {} tensors into {}\n", report.taken,
               network.params().params().size(), run_);
  }

  NetworkFlags network_;
  std::string weights_;
  std::string run_;
  std::string class_names_;
  bool json_ = false;
};

const Registration<Import> kImport("import", "Make a checkpoint from PyTorch weights");

}  // namespace
}  // namespace fastnet::tools
