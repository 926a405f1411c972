#pragma once

#include <string>
#include <vector>

namespace fastnet::report {

struct Point {
  double x = 0;
  double y = 0;
};

struct Curve {
  std::string name;
  std::vector<Point> points;
};

struct Chart {
  std::string title;
  std::string x_name;
  std::vector<Curve> curves;
  bool from_zero = true;  // whether the y axis always takes in 0
};

// An HTML figure, or nothing if no curve has a point. A long curve is drawn as means of its parts.
std::string draw_chart(const Chart& chart);

}  // namespace fastnet::report
