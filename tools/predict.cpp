#include <fmt/core.h>

#include <algorithm>

#include "fastnet/data/image_files.h"
#include "fastnet/eval/model.h"
#include "tools/command.h"
#include "tools/common_flags.h"

namespace fastnet::tools {
namespace {

class Predict : public Command {
  void declare(Flags& flags) override {
    flags.argument("RUN", run_, "A run directory, or one checkpoint in it");
    flags.argument("IMAGE", files_, "JPEG or PNG files");
    flags.add("--json", json_, "Print one JSON object, with every class's probability");
    declare_plugins(flags, plugins_);
    declare_compute(flags, compute_);
  }

  void run() override {
    const checkpoint::Loaded loaded = checkpoint::load(run_);
    const evaluation::LoadedModel model(loaded, compute_, plugins_);
    const auto count = static_cast<uint32_t>(files_.size());
    const data::Split images{count, data::file_source(files_), std::vector<int32_t>(count)};
    evaluation::Evaluator evaluator =
        model.evaluator(images, static_cast<int>(std::min(count, 128U)));
    const std::vector<std::vector<float>> rows = evaluator.probabilities();

    std::string damage;
    for (const data::Skipped& skipped : evaluator.skipped()) damage += skipped.reason + "\n";
    if (!damage.empty()) throw InputError(damage + "name only JPEG and PNG files that are whole");
    print(rows, loaded.checkpoint.classes);
  }

  void print(const std::vector<std::vector<float>>& rows,
             const std::vector<std::string>& classes) const {
    if (json_) fmt::print("{{\"predictions\":[");
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t best = std::ranges::max_element(rows[i]) - rows[i].begin();
      // A network may have more outputs than its data had classes.
      const std::string name = best < classes.size() ? classes[best] : std::to_string(best);
      if (!json_) {
        fmt::print("{}\t{}\t{:.4f}\n", files_[i], name, rows[i][best]);
        continue;
      }
      checkpoint::Record record;
      record.set("file", files_[i]).set("class", name);
      record.set("probabilities", std::vector<double>(rows[i].begin(), rows[i].end()));
      fmt::print("{}{}", i == 0 ? "" : ",", record.json());
    }
    if (json_) fmt::print("]}}\n");
  }

  std::string run_;
  std::vector<std::string> files_;
  bool json_ = false;
  std::vector<std::string> plugins_;
  ComputeOptions compute_;
};

const Registration<Predict> kPredict("predict", "Name the class of each image file");

}  // namespace
}  // namespace fastnet::tools
