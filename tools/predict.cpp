#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "fastnet/core/escape.h"
#include "fastnet/core/file.h"
#include "fastnet/core/log.h"
#include "fastnet/data/formats/image_tree.h"
#include "fastnet/data/image_files.h"
#include "fastnet/eval/model.h"
#include "tools/command.h"
#include "tools/common_flags.h"

namespace fastnet::tools {
namespace {

using Json = nlohmann::ordered_json;
using Outputs = std::vector<float>;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

class Predict : public Command {
  void declare(Flags& flags) override {
    flags.argument("RUN", run_, "A run directory, or one checkpoint in it");
    flags.argument("FILE_OR_FOLDER", paths_, "Images, or folders to search for them");
    flags.add("--top", top_, "Show this many of the likeliest classes");
    flags.add("--json", json_, "Print one JSON object, with every class's probability");
    declare_plugins(flags, plugins_);
    declare_compute(flags, compute_);
  }

  void run() override {
    if (top_ < 0) throw InputError("--top must be at least 1");
    const checkpoint::Loaded loaded = checkpoint::load(run_);
    const evaluation::LoadedModel model(loaded, compute_, plugins_);
    classes_ = loaded.checkpoint.classes;
    task_ = model.network().task();
    const std::vector<std::string> files = find_files();

    // In pieces, so that a million files need not hold a million rows.
    constexpr size_t kFilesAtOnce = 4096;
    data::Split images;
    std::optional<evaluation::Evaluator> evaluator;
    for (size_t first = 0; first < files.size(); first += kFilesAtOnce) {
      const auto piece =
          std::span(files).subspan(first, std::min(kFilesAtOnce, files.size() - first));
      images = {static_cast<uint32_t>(piece.size()),
                data::file_source({piece.begin(), piece.end()},
                                  evaluation::saved_pixel_rules(loaded.checkpoint)),
                std::vector<int32_t>(piece.size())};
      evaluator ? evaluator->set_split(images) : void(evaluator = model.evaluator(images));
      const std::vector<Outputs> rows = evaluator->probabilities();
      for (const data::Skipped& skipped : evaluator->skipped())
        fail(piece[skipped.id], skipped.reason);
      for (size_t i = 0; i < rows.size(); ++i) {
        if (!rows[i].empty()) print(piece[i], rows[i], loaded.path);
      }
    }
    if (json_) fmt::print("{}],\"errors\":{}}}\n", printed_ == 0 ? opening() : "", dump(errors_));
    if (!errors_.empty()) {
      throw InputError(
          fmt::format("{} could not be predicted, and {} could", errors_.size(), printed_));
    }
  }

  std::vector<std::string> find_files() {
    std::vector<std::string> files;
    data::LeftOut left_out;
    for (std::string path : paths_) {
      if (!is_directory(path)) {
        files.push_back(path);
        continue;
      }
      while (path.size() > 1 && path.ends_with('/')) path.pop_back();
      const size_t before = files.size();
      data::ImageTree(path).for_each_image([&](const std::string& file) { files.push_back(file); },
                                           &left_out, path + "/");
      if (files.size() == before) fail(path, text::escape(path) + ": holds no images");
    }
    std::vector<std::string> notes;
    std::vector<std::string> warnings;
    left_out.report(notes, warnings);
    for (const std::string& note : notes) log::info("{}", text::escape(note));
    for (const std::string& warning : warnings) log::warn("{}", text::escape(warning));
    return files;
  }

  void fail(const std::string& file, const std::string& reason) {
    log::error("{}", reason);
    errors_.push_back({{"file", file}, {"error", reason}});
  }

  // The likeliest first: --top of them, or else the one class or the labels that are given.
  std::vector<size_t> shown(const Outputs& row) const {
    std::vector<size_t> order(row.size());
    std::iota(order.begin(), order.end(), 0);
    if (task_ == nn::Task::regression) return order;
    const auto given = task_ == nn::Task::multilabel
                           ? std::ranges::count_if(row, [](float p) { return p > 0.5F; })
                           : 1;
    const auto count = std::min<ptrdiff_t>(top_ > 0 ? top_ : given, std::ssize(row));
    std::ranges::partial_sort(order, order.begin() + count, {},
                              [&](size_t i) { return std::pair(-row[i], i); });
    order.resize(count);
    return order;
  }

  std::string opening() const {
    return fmt::format("{{\"classes\":{},\"predictions\":[", dump(classes_));
  }

  Json as_json(const std::string& file, const Outputs& row) const {
    Json object{{"file", file}};
    if (task_ == nn::Task::regression) {
      object["values"] = row;
      return object;
    }
    if (task_ == nn::Task::multiclass) object["class"] = classes_[shown(row)[0]];
    if (task_ == nn::Task::multilabel) {
      Json& labels = object["labels"] = Json::array();
      for (size_t i = 0; i < row.size(); ++i) {
        if (row[i] > 0.5F) labels.push_back(classes_[i]);
      }
    }
    object["probabilities"] = row;
    if (top_ == 0) return object;
    for (const size_t i : shown(row))
      object["top"].push_back({{"class", classes_[i]}, {"probability", row[i]}});
    return object;
  }

  void print(const std::string& file, const Outputs& row, const std::string& checkpoint) {
    if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) {
      throw Error(fmt::format(
          "{}: its outputs for {} are not finite, so it has diverged; use an earlier checkpoint",
          checkpoint, text::escape(file)));
    }
    if (json_) {
      fmt::print("{}{}", printed_ == 0 ? opening() : ",", dump(as_json(file, row)));
    } else {
      std::string line = text::escape(file);
      const char* form = task_ == nn::Task::regression ? "\t{}\t{:.6g}" : "\t{}\t{:.4f}";
      for (const size_t i : shown(row))
        line += fmt::format(fmt::runtime(form), text::escape(classes_[i]), row[i]);
      fmt::print("{}\n", line);
    }
    ++printed_;
  }

  std::string run_;
  std::vector<std::string> paths_;
  int top_ = 0;
  bool json_ = false;
  std::vector<std::string> plugins_;
  ComputeOptions compute_;

  std::vector<std::string> classes_;
  nn::Task task_ = nn::Task::multiclass;
  int64_t printed_ = 0;
  Json errors_ = Json::array();
};

const Registration<Predict> kPredict("predict", "Give each image's class, labels or numbers");

}  // namespace
}  // namespace fastnet::tools
