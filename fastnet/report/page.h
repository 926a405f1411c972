#pragma once

// A run as one HTML page, which has no script and loads nothing.

#include <string>
#include <vector>

#include "fastnet/checkpoint/record.h"
#include "fastnet/net/network.h"
#include "fastnet/report/history.h"

namespace fastnet::report {

struct Section {
  std::string heading;
  std::string html;
};

// The page has the run's latest figures and its curves, and then the `sections`.
std::string make_page(const std::string& name, const History& history,
                      const std::vector<Section>& sections);

struct ComparedRun {
  std::string name;
  History history;
  checkpoint::Record settings;
};

// A page with the runs' curves in shared charts, their latest figures, and the settings that
// differ.
std::string make_comparison(const std::vector<ComparedRun>& runs);

// A table of the layers, beside their drawing if Graphviz is there to make one.
std::string draw_network(const Network& network);

// A paragraph that stands in for what could not be shown.
std::string note(const std::string& text);

}  // namespace fastnet::report
