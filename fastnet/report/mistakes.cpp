#include "fastnet/report/mistakes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "fastnet/data/encode_png.h"
#include "fastnet/data/views.h"
#include "fastnet/report/html.h"

namespace fastnet::report {

void Mistakes::add(uint32_t id, int32_t label, std::span<const float> outputs,
                   std::span<const float> targets) {
  // The output that is most wrong.
  size_t at = std::ranges::max_element(outputs) - outputs.begin();
  double size = outputs[at] - outputs[label];
  for (size_t i = 0; i < targets.size(); ++i) {
    const double error = std::abs(outputs[i] - targets[i]);
    if (i > 0 && !(error > size)) continue;
    at = i;
    size = error;
  }
  const double least = task_ == nn::Task::multilabel ? 0.5 : 0;
  if (!(size > (worst_.size() == kShown ? worst_.back().size : least))) return;

  const std::string name = escape_html(classes_[at]);
  std::string caption;
  if (task_ == nn::Task::multiclass) {
    caption = fmt::format("<b>{}</b><br>taken for {} ({:.0f}%)", escape_html(classes_[label]), name,
                          100 * outputs[at]);
  } else if (task_ == nn::Task::multilabel) {
    caption = fmt::format("<b>{}{}</b><br>given {:.0f}%", targets[at] > 0.5 ? "" : "not ", name,
                          100 * outputs[at]);
  } else {
    caption = fmt::format("<b>{} {:.5g}</b><br>given {:.5g}", name, targets[at], outputs[at]);
  }
  worst_.insert(std::ranges::upper_bound(worst_, size, std::greater(), &Mistake::size),
                {size, id, caption});
  if (worst_.size() > kShown) worst_.pop_back();
}

std::string Mistakes::html(const data::Split& split, const Preprocessing& preprocessing) const {
  if (worst_.empty()) return "<p>There are none.</p>\n";
  std::string html =
      "<p>The worst come first. A wrong label often shows here; an image's tooltip names "
      "it.</p>\n<div class=\"mistakes\">";
  data::Image scratch;
  std::vector<uint8_t> pixels(preprocessing.input.size());
  for (const Mistake& mistake : worst_) {
    const size_t image = split.image(mistake.id);
    data::render_view(*split.images, image, preprocessing, {}, scratch, pixels.data());
    html += fmt::format(
        R"(<figure><img alt="{0}" title="{0}" src="data:image/png;base64,{1}"><figcaption>{2}</figcaption></figure>)",
        escape_html(split.images->name(image)),
        base64(data::encode_png({pixels.data(), preprocessing.input})), mistake.caption);
  }
  return html + "</div>\n";
}

}  // namespace fastnet::report
