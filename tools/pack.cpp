#include <fmt/core.h>

#include <chrono>

#include "fastnet/core/file.h"
#include "fastnet/core/format.h"
#include "fastnet/core/log.h"
#include "fastnet/data/decode/conversion.h"
#include "fastnet/data/packed.h"
#include "fastnet/data/summary.h"
#include "tools/command.h"
#include "tools/common_flags.h"

namespace fastnet::tools {
namespace {

// A bar on a terminal; otherwise a line for each tenth.
class PackProgress {
 public:
  void operator()(size_t done, size_t total) {
    constexpr size_t kWidth = 30;
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - began_;
    const double left =
        spent.count() * static_cast<double>(total - done) / static_cast<double>(done);
    const std::string text =
        fmt::format("{} of {} images, {} left", done, total, human_seconds(left));
    if (log::on_terminal()) {
      log::status(
          done == total
              ? ""
              : fmt::format("[{:<{}}] {}", std::string(kWidth * done / total, '#'), kWidth, text));
    } else if (10 * done / total > tenths_) {
      tenths_ = 10 * done / total;
      log::info("{}", text);
    }
  }

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  size_t tenths_ = 0;
};

class Pack : public Command {
  void declare(Flags& flags) override {
    const auto range = [&](const std::string& flag, data::Range& value, const char* help) {
      flags.add(
          flag, "RANGE",
          [&value](const std::string& text) { value = data::parse_range(text, "the value"); },
          help);
    };
    flags.argument("D", data_, "The data set");
    flags.argument("OUT", out_, "The file to write");
    declare_input(flags, packing_.input);
    flags.add(
        "--size", "CxHxW", [this](const std::string& text) { packing_.size = parse_shape(text); },
        "The size that images are stored at; by default --input, their own, or 3x256x256");
    flags.add("--holdout", opening_.holdout, "The share to test on, if the data has no test split");
    flags.add("--target", opening_.target, "The columns of a CSV file to learn");
    flags.add(
        "--task", "TASK", [this](const std::string& text) { opening_.task = nn::parse_task(text); },
        "multiclass, multilabel or regression; by default as the targets look");
    flags.add("--pixel-range", pixel_range_,
              "LOW,HIGH: the 16-bit or float values that become 0 and 255");
    flags.add("--background", background_, "Behind transparent pixels: black, white, or none");
    range("--train-range", opening_.train_range, "Batches or positions to train on");
    range("--test-range", opening_.test_range, "Batches or positions to test on");
    flags.add("--max-damaged", max_damaged_,
              "Damaged images to leave out; -1 means 1%, and at least 10");
    flags.add("--data-threads", packing_.threads, "Decoding threads; 0 means one for each core");
  }

  void run() override {
    opening_.pixel_rules = data::parse_pixel_rules(pixel_range_, background_);
    const data::DataSet data = data::open_data(data_, opening_);
    data::log_description(data);
    const Shape size = data::packed_size(data, packing_);
    data::check_input(data.train, size);
    for (const std::string& warning : data::image_warnings(data.train, {size, size}))
      log::warn("{}", warning);
    if (max_damaged_ >= 0) packing_.max_damaged = max_damaged_;
    packing_.warn = [](const std::string& message) { log::warn("{}", message); };
    packing_.progress = PackProgress();
    data::write_packed(data, out_, packing_);

    const data::DataSet packed = data::open_packed(out_);
    fmt::print("{}: {} training and {} test images of {} in {}, {}\n", out_, packed.train.size,
               packed.test.size, to_string(*packed.image_shape), data::describe_task(packed),
               human_bytes(static_cast<double>(File(out_, File::Mode::read).size())));
  }

  std::string data_;
  std::string out_;
  std::string pixel_range_;
  std::string background_;
  int64_t max_damaged_ = -1;
  data::DataOptions opening_;
  data::PackOptions packing_;
};

const Registration<Pack> kPack(
    "pack", "Decode a data set once, into a file that --data reads at full speed");

}  // namespace
}  // namespace fastnet::tools
