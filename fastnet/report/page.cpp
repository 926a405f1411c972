#include "fastnet/report/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "fastnet/core/error.h"
#include "fastnet/net/drawing.h"
#include "fastnet/report/chart.h"
#include "fastnet/report/html.h"
#include "fastnet/report/style.h"
#include "fastnet/report/tables.h"

namespace fastnet::report {
namespace {

// Were a name ever to slip through as markup, the browser would still run and fetch nothing.
constexpr const char* kPolicy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

// The figures of a test, of which each task has some.
struct Score {
  const char* key;
  const char* title;
  double factor;
};
constexpr std::array<Score, 4> kScores{
    {{"accuracy", "Accuracy, in percent", 100},
     {"mean_average_precision", "Mean average precision, in percent", 100},
     {"f1_micro", "F1, in percent", 100},
     {"mean_absolute_error", "Mean absolute error", 1}}};

void add_point(Curve& curve, const Reading& reading, const Figures& figures, const std::string& key,
               double factor = 1) {
  if (!reading.figures.contains("epoch") || !figures.contains(key)) return;
  curve.points.push_back({reading.figures.at("epoch"), factor * figures.at(key)});
}

Curve curve_of(const History& history, const std::string& name, const std::string& key,
               double factor = 1) {
  Curve curve{name};
  for (const Reading& reading : history.readings)
    add_point(curve, reading, reading.figures, key, factor);
  return curve;
}

std::vector<Curve> worker_curves(const History& history, const std::string& key) {
  std::map<int64_t, Curve> by_rank;
  for (const Reading& reading : history.readings) {
    for (const auto& [rank, figures] : reading.workers) {
      // A worker that took no step has a throughput, of 0, but no staleness.
      const bool idle = figures.contains("steps") && figures.at("steps") == 0;
      if (!idle || key != "staleness") add_point(by_rank[rank], reading, figures, key);
    }
  }
  std::vector<Curve> curves;
  curves.reserve(by_rank.size());
  for (auto& [rank, curve] : by_rank)
    curves.push_back({fmt::format("rank {}", rank), std::move(curve.points)});
  return curves;
}

std::string draw_curves(const History& history) {
  const auto both = [&](const std::string& key, double factor) {
    return std::vector{curve_of(history, "training", key, factor),
                       curve_of(history, "test", "test_" + key, factor)};
  };
  std::string charts = draw_chart({"Loss", "epoch", both("loss", 1)});
  for (const auto& [key, title, factor] : kScores)
    charts += draw_chart({title, "epoch", both(key, factor), false});
  charts +=
      draw_chart({"Learning rate", "epoch", {curve_of(history, "largest", "learning_rate")}}) +
      draw_chart(
          {"Images per second, by worker", "epoch", worker_curves(history, "images_per_second")}) +
      draw_chart({"Staleness in steps, by worker", "epoch", worker_curves(history, "staleness")});
  if (charts.empty()) return note("The run has not reported any figures.");
  return "<div class=\"charts\">\n" + charts + "</div>\n";
}

Figures latest_of(const History& history) {
  Figures latest;
  for (const Reading& reading : history.readings) {
    for (const auto& [key, value] : reading.figures) latest[key] = value;
  }
  return latest;
}

std::string latest_figures(const History& history) {
  std::string html;
  const auto add = [&](const char* name, const std::string& value) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, escape_html(value));
  };
  Figures latest = latest_of(history);
  if (!history.status.empty()) add("Status", history.status);
  if (!history.readings.empty()) add("Step", std::to_string(history.readings.back().step));
  if (latest.contains("epoch")) add("Epoch", fmt::format("{:.2f}", latest["epoch"]));
  if (latest.contains("loss")) add("Training loss", fmt::format("{:.4g}", latest["loss"]));
  if (latest.contains("test_accuracy")) {
    add("Test accuracy", fmt::format("{:.2f}%", 100 * latest["test_accuracy"]));
  }
  if (latest.contains("test_mean_average_precision")) {
    add("Test mAP", fmt::format("{:.2f}%", 100 * latest["test_mean_average_precision"]));
  }
  if (latest.contains("test_mean_absolute_error")) {
    add("Test mean absolute error", fmt::format("{:.5g}", latest["test_mean_absolute_error"]));
  }
  if (latest.contains("images_per_second")) {
    add("Images per second", fmt::format("{:.0f}", latest["images_per_second"]));
  }
  html = "<dl>" + html + "</dl>\n";
  if (!history.reason.empty()) html += note(history.reason);
  if (history.damaged_lines > 0) {
    html += note(fmt::format("Damaged lines of metrics.jsonl that were left out: {}",
                             history.damaged_lines));
  }
  return html;
}

std::string layer_table(const Network& network) {
  std::string html =
      "<table "
      "class=\"layers\"><tr><th>Layer</th><th>Type</th><th>Output</th><th>Parameters</th></tr>\n";
  int64_t total = 0;
  for (const LayerFacts& layer : network.layers()) {
    if (layer.role != LayerFacts::Role::hidden) continue;
    total += layer.parameters;
    html += fmt::format("<tr><th title=\"{0}\">{0}</th><td>{1}</td><td>{2}</td><td>{3}</td></tr>\n",
                        escape_html(layer.name),
                        escape_html(layer.type + (layer.neuron.empty() ? "" : ", " + layer.neuron)),
                        to_string(layer.shape),
                        layer.parameters > 0 ? with_commas(layer.parameters) : "");
  }
  return html + fmt::format("<tr><td>In all</td><td></td><td></td><td>{}</td></tr></table>",
                            with_commas(total));
}

std::string whole_page(const std::string& name, const std::string& body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{1}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0} - fastnet</title>
<style>{2}</style>
</head>
<body>
<h1>{0}</h1>
{3}
</body>
</html>
)",
                     escape_html(name), kPolicy, kStyleSheet, body);
}

std::string compare_figures(const std::vector<ComparedRun>& runs) {
  std::vector<std::vector<std::string>> rows{{"latest"}, {"status"}};
  std::vector<Figures> latest;
  for (const ComparedRun& run : runs) {
    rows[0].push_back(run.name);
    rows[1].push_back(run.history.status);
    latest.push_back(latest_of(run.history));
  }
  std::vector<std::string> keys{"epoch", "loss", "test_loss", "images_per_second"};
  for (const Score& score : kScores) keys.push_back(fmt::format("test_{}", score.key));
  for (const std::string& key : keys) {
    if (std::ranges::none_of(latest, [&](const Figures& figures) { return figures.contains(key); }))
      continue;
    rows.push_back({key});
    for (const Figures& figures : latest)
      rows.back().push_back(figures.contains(key) ? fmt::format("{:.5g}", figures.at(key)) : "");
  }
  return draw_table(rows);
}

}  // namespace

std::string note(const std::string& text) {
  return "<p class=\"note\">" + escape_html(text) + "</p>\n";
}

std::string draw_network(const Network& network) {
  std::string drawing;
  try {
    const std::string svg = draw_svg(network);
    drawing = svg.substr(std::min(svg.find("<svg"), svg.size()));  // without the XML prologue
  } catch (const Error&) {
    drawing = note("The drawing needs Graphviz's dot program, which is missing or failed.");
  }
  return fmt::format(
      R"(<div class="network"><div class="scroll">{}</div><div class="scroll">{}</div></div>)",
      drawing, layer_table(network));
}

std::string make_page(const std::string& name, const History& history,
                      const std::vector<Section>& sections) {
  std::string body = latest_figures(history) + "<h2>Training</h2>\n" + draw_curves(history);
  for (const Section& section : sections) {
    body += fmt::format("<h2>{}</h2>\n{}", escape_html(section.heading), section.html);
  }
  return whole_page(name, body);
}

std::string make_comparison(const std::vector<ComparedRun>& runs) {
  const auto chart = [&](const std::string& title, const std::string& key, double factor = 1) {
    Chart result{title, "epoch", {}, false};
    for (const ComparedRun& run : runs)
      result.curves.push_back(curve_of(run.history, run.name, key, factor));
    return draw_chart(result);
  };
  std::string charts = chart("Training loss", "loss") + chart("Test loss", "test_loss");
  for (const auto& [key, title, factor] : kScores)
    charts += chart(fmt::format("Test: {}", title), fmt::format("test_{}", key), factor);
  std::vector<std::string> names;
  std::vector<checkpoint::Record> settings;
  for (const ComparedRun& run : runs) {
    names.push_back(run.name);
    settings.push_back(run.settings);
  }
  charts +=
      chart("Learning rate", "learning_rate") + chart("Images per second", "images_per_second");
  return whole_page(fmt::format("{} runs compared", runs.size()),
                    compare_figures(runs) + "<h2>Training</h2>\n<div class=\"charts\">\n" + charts +
                        "</div>\n<h2>Settings that differ</h2>\n" +
                        compare_settings(names, settings));
}

}  // namespace fastnet::report
