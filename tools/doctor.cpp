#include "fastnet/commands/doctor.h"

#include <fmt/format.h>

#include <algorithm>

#include "fastnet/checkpoint/record.h"
#include "fastnet/commands/scaling_model.h"
#include "fastnet/config/job_spec.h"
#include "fastnet/core/error.h"
#include "fastnet/core/format.h"
#include "fastnet/net/plugin.h"
#include "tools/command.h"
#include "tools/common_flags.h"

namespace fastnet::tools {
namespace {

double gigabytes_per_second(const RoundTrip& trip) {
  return 2e-9 * static_cast<double>(trip.bytes) / trip.seconds;
}

void add_transport(checkpoint::Record& record, const TransportReport& report) {
  const std::string name = to_string(report.transport);
  if (!report.why_not.empty()) {
    record.set(name + "_why_not", report.why_not);
    return;
  }
  std::vector<int64_t> bytes;
  std::vector<double> milliseconds;
  std::vector<double> speeds;
  for (const RoundTrip& trip : report.trips) {
    bytes.push_back(static_cast<int64_t>(trip.bytes));
    milliseconds.push_back(1e3 * trip.seconds);
    speeds.push_back(gigabytes_per_second(trip));
  }
  record.set("message_bytes", bytes).set(name + "_round_trip_ms", milliseconds);
  if (report.copies) record.set(name + "_gigabytes_per_second", speeds);
}

void add_prediction(checkpoint::Record& record,
                    const std::vector<training::ScalingPrediction>& rows) {
  std::vector<int64_t> gpus;
  std::vector<std::string> flags;
  std::vector<double> speeds;
  for (const training::ScalingPrediction& row : rows) {
    gpus.push_back(row.gpus);
    flags.push_back(row.flags());
    speeds.push_back(row.images_per_second);
  }
  record.set("predicted_gpus", gpus)
      .set("predicted_flags", flags)
      .set("predicted_images_per_second", speeds);
}

void print_json(const Diagnosis& found, const std::vector<training::ScalingPrediction>& rows) {
  checkpoint::Record record;
  record.set("gpus", found.gpus)
      .set("why_no_gpu", found.why_no_gpu)
      .set("libraries", found.libraries)
      .set("mpi", found.mpi)
      .set("cuda_aware", found.cuda_aware)
      .set("fault_tolerant", found.fault_tolerant)
      .set("placement", found.placement);
  for (const TransportReport& report : found.transports) add_transport(record, report);
  if (!rows.empty()) add_prediction(record, rows);
  fmt::print("{}\n", record.set("advice", found.advice).json());
}

void print_transport(const TransportReport& report, int rank) {
  if (!report.why_not.empty()) {
    return fmt::print("\n{}: cannot be used: {}\n", to_string(report.transport), report.why_not);
  }
  fmt::print("\n{}: round trips to rank {}\n", to_string(report.transport), rank);
  for (const RoundTrip& trip : report.trips) {
    fmt::print("{:>10} {:10.4f} ms {:>14}\n", human_bytes(static_cast<double>(trip.bytes)),
               1e3 * trip.seconds,
               report.copies ? fmt::format("{:.3g} GB/s", gigabytes_per_second(trip)) : "no copy");
  }
}

void print_text(const Diagnosis& found) {
  if (found.gpus.empty()) fmt::print("GPU        none: {}\n", found.why_no_gpu);
  for (const std::string& gpu : found.gpus) fmt::print("GPU        {}\n", gpu);
  fmt::print("libraries  {}\n", found.libraries);
  fmt::print("MPI        {}; CUDA support {}; fault tolerance {}\n", found.mpi,
             found.cuda_aware ? "on" : "off", found.fault_tolerant ? "on" : "off");
  for (const std::string& line : found.placement) fmt::print("placement  {}\n", line);
  for (const TransportReport& report : found.transports) {
    print_transport(report, found.measured_rank);
  }
  fmt::print("\n{}\n", found.advice.empty() ? "Nothing to change." : "What to change:");
  for (const std::string& advice : found.advice) fmt::print("- {}\n", advice);
}

void print_prediction(const std::vector<training::ScalingPrediction>& rows, int gpus_per_node) {
  fmt::print("\nPredicted images per second, with {} GPU{} on each host:\n", gpus_per_node,
             gpus_per_node == 1 ? "" : "s");
  fmt::print("{:>5} {:>12} {:>12} {:>12}  {}\n", "GPUs", "one master", "best async", "sync",
             "advice");
  // Each count of GPUs starts with its synchronous row, and then has the one with one master.
  for (auto sync = rows.begin(); sync != rows.end();) {
    const auto end =
        std::ranges::find(sync + 1, rows.end(), 0, &training::ScalingPrediction::masters);
    const auto async = std::ranges::max_element(sync + 1, end, {},
                                                &training::ScalingPrediction::images_per_second);
    const bool sync_wins = sync->images_per_second > async->images_per_second;
    fmt::print("{:5} {:12.0f} {:12.0f} {:12.0f}  {}{}\n", sync->gpus, (sync + 1)->images_per_second,
               async->images_per_second, sync->images_per_second,
               sync_wins ? "--mode sync, or else " : "", async->flags());
    sync = end;
  }
}

class Doctor : public Command {
  void declare(Flags& flags) override {
    flags.add("--device", options_.compute.device, "auto, cpu, cuda or cuda:K");
    flags.add("--max-bytes", max_bytes_, "The largest buffer to time");
    flags.add("--json", json_, "Print one JSON object");
    flags.add("NET.cfg", network_.path, "Also predict how this network scales");
    declare_network(flags, network_);
    declare_input(flags, input_);
    flags.add("--classes", classes_, "How many classes the data has");
    flags.add("--batch-size", scaling_.batch_size, "For each worker");
    flags.add("--step-ms", step_ms_, "One rank's ms_per_step, from `fastnet bench`");
    flags.add("--link-gbits", link_gbits_, "Gbit/s of a host's link; by default as measured");
    flags.add("--factors", factors_, "Whether fc gradients travel as factors; by default they do");
    flags.add("--gpus", gpus_, "Predict for this many GPUs, rather than for 2 to 256");
    dist::StepCosts& costs = scaling_.costs;
    flags.add("--gpus-per-node", costs.gpus_per_node, "GPUs that share a host's link");
    flags.add("--local-gbits", local_gbits_, "Gbit/s between two GPUs of a host");
    flags.add("--straggler-probability", costs.straggler_probability, "That a step is slow");
    flags.add("--straggler-factor", costs.straggler_factor, "How many times as long it then takes");
  }

  bool is_job() const override { return true; }

  void run() override {
    if (max_bytes_ < 1) throw InputError("--max-bytes must be at least 1");
    const std::optional<Network> network = read_network();
    const std::optional<Diagnosis> found = diagnose(options_, max_bytes_);
    if (!found) return;
    const std::vector<training::ScalingPrediction> rows =
        network ? predict(*network, *found) : std::vector<training::ScalingPrediction>();
    if (json_) return print_json(*found, rows);
    print_text(*found);
    if (network) print_prediction(rows, scaling_.costs.gpus_per_node);
  }

  std::optional<Network> read_network() const {
    constexpr int kMostGpus = 4096;
    if (network_.path.empty()) return std::nullopt;
    if (!input_ || classes_ < 0 || step_ms_ <= 0 || scaling_.batch_size < 1) {
      throw InputError(
          "a prediction needs --input, --classes, and a --step-ms and --batch-size above 0");
    }
    if (gpus_ != 0 && (gpus_ < 2 || gpus_ > kMostGpus)) {
      throw InputError(fmt::format("--gpus {}: choose 2 to {}", gpus_, kMostGpus));
    }
    const dist::StepCosts& costs = scaling_.costs;
    if (costs.gpus_per_node < 1 || !(local_gbits_ > 0) || !(costs.straggler_factor >= 1) ||
        !(costs.straggler_probability >= 0 && costs.straggler_probability <= 1)) {
      throw InputError(
          "--gpus-per-node and --straggler-factor must be at least 1, --local-gbits above 0, and "
          "--straggler-probability from 0 to 1");
    }
    load_plugins(network_.plugins);
    return Network(read_network_source(network_.path, network_.layer_params),
                   {.input = *input_, .classes = classes_, .strict = network_.strict});
  }

  std::vector<training::ScalingPrediction> predict(const Network& network, const Diagnosis& found) {
    dist::StepCosts& costs = scaling_.costs;
    costs.compute_seconds = step_ms_ / 1e3;
    costs.local_bytes_per_second = local_gbits_ * 1e9 / 8;
    for (const TransportReport& report : found.transports) {
      if (report.trips.empty() || report.transport == dist::Transport::ipc) continue;
      const double speed = 1e9 * gigabytes_per_second(report.trips.back());
      costs.link_bytes_per_second = std::max(costs.link_bytes_per_second, speed);
      costs.latency_seconds = report.trips.front().seconds / 2;
    }
    if (link_gbits_ > 0) costs.link_bytes_per_second = link_gbits_ * 1e9 / 8;
    if (costs.link_bytes_per_second == 0) {
      throw InputError("a prediction needs a link: pass --link-gbits, or run on two hosts");
    }
    if (gpus_ != 0) scaling_.gpu_counts = {gpus_};
    scaling_.precision = options_.compute.device == "cpu" ? Precision::fp32 : Precision::bf16;
    costs.overlaps = options_.compute.device != "cpu";
    scaling_.factors = factors_.value_or(true);
    return training::predict_scaling(network, scaling_);
  }

  JobOptions options_;
  int64_t max_bytes_ = int64_t{256} << 20;
  bool json_ = false;
  NetworkFiles network_;
  std::optional<Shape> input_;
  int classes_ = -1;
  double step_ms_ = 0;
  double link_gbits_ = 0;
  double local_gbits_ = dist::StepCosts().local_bytes_per_second * 8 / 1e9;
  std::optional<bool> factors_;
  int gpus_ = 0;
  training::ScalingOptions scaling_;
};

const Registration<Doctor> kDoctor("doctor", "Check the GPUs and MPI, and time each transport");

}  // namespace
}  // namespace fastnet::tools
