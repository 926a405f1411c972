#include "fastnet/onnx/export.h"

#include "fastnet/config/job_spec.h"
#include "fastnet/core/file.h"
#include "fastnet/eval/model.h"
#include "fastnet/net/plugin.h"
#include "tools/command.h"
#include "tools/common_flags.h"
#include "tools/output_file.h"

namespace fastnet::tools {
namespace {

class Export : public Command {
  void declare(Flags& flags) override {
    flags.argument("RUN", run_, "A run directory, or one checkpoint in it");
    flags.argument("OUT.onnx", out_, "The file to write");
    declare_plugins(flags, plugins_);
  }

  void run() override {
    check_output_file(out_, ".onnx", "OUT.onnx");
    const checkpoint::Loaded loaded = checkpoint::load(run_);
    for (const std::string& warning : loaded.warnings) log::warn("{}", warning);
    load_plugins(plugins_);
    const Network network = evaluation::saved_network(loaded);
    const checkpoint::Checkpoint& saved = loaded.checkpoint;
    replace_file(out_,
                 onnx::export_network(network, evaluation::saved_weights(loaded, network.params()),
                                      saved.preprocessing, saved.classes));
    log::info("wrote step {} to {}", saved.step, out_);
  }

  std::string run_;
  std::string out_;
  std::vector<std::string> plugins_;
};

const Registration<Export> kExport("export", "Write a checkpoint's network as ONNX");

}  // namespace
}  // namespace fastnet::tools
