#include "fastnet/report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "fastnet/core/portable.h"
#include "fastnet/report/html.h"

namespace fastnet::report {
namespace {

// The plot's edges within a drawing of 480 x 260.
constexpr double kLeft = 58;
constexpr double kRight = 464;
constexpr double kTop = 10;
constexpr double kBottom = 220;

constexpr double kMostSteps = 8;
constexpr size_t kMostPoints = 400;
constexpr size_t kMostDots = 40;
constexpr size_t kColours = 8;  // the page's style sheet has classes c0 to c7

// Covers some values with a few steps of 1, 2 or 5 times a power of ten.
class Scale {
 public:
  Scale(double least, double most, double start, double end) : start_(start), end_(end) {
    const double size = std::max(std::abs(least), std::abs(most));
    const double span = size < 1e-30 ? 1 : std::max(most - least, size / 100);
    const double power = std::pow(10, std::floor(std::log10(span / kMostSteps)));
    for (const int multiple : {10, 5, 2, 1}) {
      if (multiple == 10 || multiple * power >= span / kMostSteps) step_ = multiple * power;
    }
    first_ = std::floor(least / step_ + 1e-9);
    steps_ = std::max(1, static_cast<int>(std::ceil(most / step_ - 1e-9) - first_));
  }

  int steps() const { return steps_; }
  double tick(int i) const { return (first_ + i) * step_; }
  double pixel(double value) const {
    return start_ + (value / step_ - first_) / steps_ * (end_ - start_);
  }

 private:
  double start_;
  double end_;
  double step_ = 1;
  double first_ = 0;  // in steps
  int steps_ = 1;
};

std::vector<Point> thinned(const std::vector<Point>& points) {
  std::vector<Point> means;
  const size_t group = ceil_div(points.size(), kMostPoints);
  for (size_t first = 0; first < points.size(); first += group) {
    const auto part = std::span(points).subspan(first, std::min(group, points.size() - first));
    Point& mean = means.emplace_back();
    for (const Point& point : part) {
      mean.x += point.x / static_cast<double>(part.size());
      mean.y += point.y / static_cast<double>(part.size());
    }
  }
  return means;
}

std::string draw_axes(const Scale& x, const Scale& y, const std::string& x_name) {
  std::string svg;
  for (int i = 0; i <= y.steps(); ++i) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {2:.1f}H{1}"/><text class="y" x="{3}" y="{2:.1f}">{4:.7g}</text>)",
        kLeft, kRight, y.pixel(y.tick(i)), kLeft - 6, y.tick(i));
  }
  for (int i = 0; i <= x.steps(); ++i) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}">{:.7g}</text>)", x.pixel(x.tick(i)), kBottom + 17,
                       x.tick(i));
  }
  return svg + fmt::format(R"(<text x="{}" y="{}">{}</text>)", (kLeft + kRight) / 2, kBottom + 35,
                           escape_html(x_name));
}

std::string draw_curve(const Curve& curve, const Scale& x, const Scale& y,
                       const std::string& x_name) {
  std::string line;
  std::string dots;
  for (const Point& point : curve.points) {
    line += fmt::format("{:.1f},{:.1f} ", x.pixel(point.x), y.pixel(point.y));
    if (curve.points.size() > kMostDots) continue;
    dots += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{}: {:.5g} at {} {:.4g}</title></circle>)",
        x.pixel(point.x), y.pixel(point.y), escape_html(curve.name), point.y, escape_html(x_name),
        point.x);
  }
  return fmt::format(R"(<polyline points="{}"><title>{}</title></polyline>{})", line,
                     escape_html(curve.name), dots);
}

}  // namespace

std::string draw_chart(const Chart& chart) {
  std::vector<Curve> curves;
  Point least{0, chart.from_zero ? 0 : HUGE_VAL};
  Point most{0, -least.y};
  for (const Curve& curve : chart.curves) {
    if (curve.points.empty()) continue;
    curves.push_back({curve.name, thinned(curve.points)});
    for (const Point& point : curves.back().points) {
      least = {std::min(least.x, point.x), std::min(least.y, point.y)};
      most = {std::max(most.x, point.x), std::max(most.y, point.y)};
    }
  }
  if (curves.empty()) return {};

  const Scale x(least.x, most.x, kLeft, kRight);
  const Scale y(least.y, most.y, kBottom, kTop);
  std::string svg = draw_axes(x, y, chart.x_name);
  std::string legend;
  for (size_t i = 0; i < curves.size(); ++i) {
    svg += fmt::format(R"(<g class="c{}">{}</g>)", i % kColours,
                       draw_curve(curves[i], x, y, chart.x_name));
    legend += fmt::format(R"(<span><i class="c{}"></i>{}</span> )", i % kColours,
                          escape_html(curves[i].name));
  }
  return fmt::format(
      R"(<figure class="chart"><figcaption>{0}</figcaption>)"
      R"(<svg viewBox="0 0 480 260" role="img" aria-label="{0}">{1}</svg><p>{2}</p></figure>)"
      "\n",
      escape_html(chart.title), svg, legend);
}

}  // namespace fastnet::report
