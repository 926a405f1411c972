#include "fastnet/net/drawing.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <memory>
#include <system_error>

#include "fastnet/core/error.h"

namespace fastnet {
namespace {

std::string_view colour_of(const LayerFacts& layer) {
  static const std::map<std::string_view, std::string_view> colours{
      {"data", "#e0e0e0"},    {"conv", "#9ecae1"},      {"local", "#80cdc1"},
      {"fc", "#bcbddc"},      {"pool", "#a1d99b"},      {"neuron", "#fff3b0"},
      {"rnorm", "#fdd0a2"},   {"cnorm", "#fdd0a2"},     {"cmrnorm", "#fdd0a2"},
      {"dropout", "#dfc9a8"}, {"dropout2", "#dfc9a8"},  {"softmax", "#f1b6da"},
      {"eltsum", "#d9f0a3"},  {"eltmax", "#d9f0a3"},    {"concat", "#d9f0a3"},
      {"pass", "#d9f0a3"},    {"batchnorm", "#fdd0a2"}, {"globalpool", "#a1d99b"}};
  if (layer.role == LayerFacts::Role::cost) return "#fc9272";
  const auto found = colours.find(layer.type);
  return found == colours.end() ? "#ffffff" : found->second;
}

// Graphviz reads both backslash escapes and HTML entities in a label.
std::string escape(const std::string& text) {
  constexpr size_t kLongestLine = 200;
  std::string out;
  for (const char c : printable(text)) {
    const bool starts_character = (static_cast<unsigned char>(c) & 0xc0) != 0x80;
    if (out.size() > kLongestLine && starts_character) return out + "...";
    if (c == '"' || c == '\\') out += '\\';
    out += c;
    if (c == '&') out += "amp;";
  }
  return out;
}

std::string label_of(const LayerFacts& layer) {
  std::string label = escape(layer.name) + "\\n" + escape(layer.type);
  if (!layer.neuron.empty()) label += ", " + escape(layer.neuron);
  if (layer.role != LayerFacts::Role::cost) label += "\\n" + to_string(layer.shape);
  if (layer.parameters > 0) label += "\\n" + with_commas(layer.parameters) + " parameters";
  return label;
}

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using TemporaryFile = std::unique_ptr<std::FILE, CloseFile>;

TemporaryFile temporary_file(std::string_view text) {
  TemporaryFile file(std::tmpfile());
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fseek(file.get(), 0, SEEK_SET) != 0) {
    throw Error("cannot write a temporary file: " + std::generic_category().message(errno));
  }
  return file;
}

void run_dot(std::FILE* input, std::FILE* output) {
  std::string program = "dot";
  std::string format = "-Tsvg";
  const std::array<char*, 3> arguments{program.data(), format.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, "dot", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Error("cannot start Graphviz's dot (" + std::generic_category().message(error) +
                "); install the graphviz package, or use --format dot");
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    throw Error("Graphviz's dot failed to lay out the network");
  }
}

}  // namespace

std::string draw_dot(const Network& network) {
  std::string dot =
      "digraph network {\n"
      "  node [shape=box, style=\"filled,rounded\", fontname=\"Helvetica\", fontsize=11];\n";
  std::map<std::string, size_t> positions;
  for (const LayerFacts& layer : network.layers()) {
    const size_t position = positions.size();
    positions[layer.name] = position;
    dot += fmt::format("  n{} [label=\"{}\", fillcolor=\"{}\"];\n", position, label_of(layer),
                       colour_of(layer));
    for (const std::string& input : layer.inputs) {
      dot += fmt::format("  n{} -> n{};\n", positions.at(input), position);
    }
  }
  return dot + "}\n";
}

std::string draw_svg(const Network& network) {
  // Files rather than pipes, so that neither side can block the other.
  const TemporaryFile input = temporary_file(draw_dot(network));
  const TemporaryFile output = temporary_file("");
  run_dot(input.get(), output.get());
  std::string svg(lseek(fileno(output.get()), 0, SEEK_END), '\0');
  if (pread(fileno(output.get()), svg.data(), svg.size(), 0) != std::ssize(svg)) {
    throw Error("cannot read Graphviz's output");
  }
  return svg;
}

std::string with_commas(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, ' ');
  return text;
}

}  // namespace fastnet
