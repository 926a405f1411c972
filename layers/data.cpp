// data: the image or the label, or a run of its elements.

#include <fastnet/layer.h>
#include <fmt/core.h>

#include <array>
#include <numeric>

namespace fastnet::layers {
namespace {

class Data {
 public:
  static constexpr int kMinInputs = 0;
  static constexpr int kMaxInputs = 0;

  Data(Options& options, Params& /*params*/, const Shapes& /*in*/) {
    constexpr std::array kContents{Content::features, Content::label_number,
                                   Content::label_one_hot};
    content_ = kContents[options.require<int>("dataIdx", {0, 2})];
    if (content_ == Content::features) whole_ = options.context().image;
    reads_targets_ =
        content_ != Content::features && options.context().task != nn::Task::multiclass;
    if (content_ == Content::label_one_hot || reads_targets_)
      whole_ = {std::max(1, options.context().classes)};

    const auto length = static_cast<int>(whole_.size());
    start_ = options.get("start", 0, {.min = 0});
    const int end = options.get("end", length, {.min = 1});
    out_ = whole_;
    if (start_ >= end || end > length) {
      options.misfit(
          end > length ? "end" : "start",
          fmt::format("start ({}) must be below end ({}), and end at most the length ({})", start_,
                      end, length));
    } else if (start_ % whole_.positions() == 0 && end % whole_.positions() == 0) {
      out_.channels = static_cast<int>((end - start_) / whole_.positions());
    } else {
      out_ = {end - start_};
    }
  }

  Shape shape() const { return out_; }
  Content content() const { return content_; }

  Value forward(Graph& g, const Values& /*xs*/) const {
    const Value x = whole(g);
    if (out_ == whole_) return x;
    std::vector<int32_t> sources(out_.size());
    std::iota(sources.begin(), sources.end(), start_);
    return g.gather(x, sources, out_);
  }

 private:
  Value whole(Graph& g) const {
    if (reads_targets_) return g.target({nn::kTargets}, whole_);
    if (content_ == Content::label_number) return g.label_number();
    return content_ == Content::features ? g.image(whole_) : g.label_one_hot(whole_.channels);
  }

  bool reads_targets_ = false;  // data with several labels, or with numbers, has no class to give
  Content content_ = Content::features;
  Shape whole_;
  int start_ = 0;
  Shape out_;
};

FASTNET_REGISTER_LAYER("data", Data);

}  // namespace
}  // namespace fastnet::layers
