#include "fastnet/report/history.h"

#include <nlohmann/json.hpp>

#include "fastnet/core/file.h"

namespace fastnet::report {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kWorkerPrefix = "worker_";

// An empty object if the text is anything else.
Json parse_object(std::string_view text) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return json.is_object() ? std::move(json) : Json::object();
}

// Beyond a float, no figure of ours is sound, and sums of them could overflow.
bool is_figure(const Json& value) {
  return value.is_number() && std::abs(value.get<double>()) < 3e38;
}

void add_workers(const Json& object, Reading& reading) {
  const auto ranks = object.find("worker_ranks");
  if (ranks == object.end() || !ranks->is_array()) return;
  for (auto list = object.begin(); list != object.end(); ++list) {
    if (list == ranks || !list.key().starts_with(kWorkerPrefix) || !list->is_array()) continue;
    for (size_t i = 0; i < std::min(ranks->size(), list->size()); ++i) {
      if (!ranks->at(i).is_number_integer() || !is_figure(list->at(i))) continue;
      reading.workers[ranks->at(i)][list.key().substr(kWorkerPrefix.size())] = list->at(i);
    }
  }
}

// Each worker gets the share of the throughput that it has of the steps.
void share_throughput(Reading& reading) {
  const auto rate = reading.figures.find("images_per_second");
  const auto steps = reading.figures.find("steps");
  if (rate == reading.figures.end() || steps == reading.figures.end() || steps->second < 1) return;
  for (auto& [rank, worker] : reading.workers) {
    if (worker.contains("steps"))
      worker[rate->first] = rate->second * worker["steps"] / steps->second;
  }
}

std::string read_if_there(const std::string& path) {
  constexpr uint64_t kMaxBytes = uint64_t{16} << 30;
  return is_file(path) ? read_file(path, kMaxBytes) : std::string();
}

std::string text_of(const Json& object, const char* key) {
  const auto value = object.find(key);
  return value != object.end() && value->is_string() ? value->get<std::string>() : std::string();
}

}  // namespace

std::optional<Reading> parse_reading(std::string_view line) {
  const Json object = parse_object(line);
  const auto step = object.find("step");
  if (step == object.end() || !step->is_number_integer()) return std::nullopt;
  Reading reading{.step = step->get<int64_t>()};
  for (auto field = object.begin(); field != object.end(); ++field) {
    if (field != step && is_figure(*field)) reading.figures[field.key()] = *field;
  }
  add_workers(object, reading);
  share_throughput(reading);
  return reading;
}

History read_history(const std::string& run) {
  const Json outcome = parse_object(read_if_there(run + "/outcome.json"));
  History history{.status = text_of(outcome, "status"), .reason = text_of(outcome, "reason")};
  const std::string text = read_if_there(run + "/metrics.jsonl");
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    const std::string_view line = std::string_view(text).substr(start, end - start);
    if (std::optional<Reading> reading = parse_reading(line)) {
      history.readings.push_back(*std::move(reading));
    } else if (end < text.size() && line.find_first_not_of(" \t\r") != std::string_view::npos) {
      ++history.damaged_lines;
    }
  }
  return history;
}

}  // namespace fastnet::report
