#include "fastnet/train/doctor.h"

#include <fmt/format.h>

#include "fastnet/checkpoint/record.h"
#include "fastnet/train/text.h"
#include "tools/command.h"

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

void print_json(const Diagnosis& found) {
  checkpoint::Record record;
  record.set("gpus", found.gpus)
      .set("why_no_gpu", found.why_no_gpu)
      .set("libraries", found.libraries)
      .set("mpi", found.mpi)
      .set("cuda_aware", found.cuda_aware)
      .set("fault_tolerant", found.fault_tolerant)
      .set("placement", found.placement);
  for (const TransportReport& report : found.transports) add_transport(record, report);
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
               report.copies ? fmt::format("{:.2f} GB/s", gigabytes_per_second(trip)) : "no copy");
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

class Doctor : public Command {
  void declare(Flags& flags) override {
    flags.add("--device", options_.compute.device, "auto, cpu, cuda or cuda:K");
    flags.add("--max-bytes", max_bytes_, "The largest buffer to time");
    flags.add("--json", json_, "Print one JSON object");
  }

  void run() override {
    if (max_bytes_ < 1) throw InputError("--max-bytes must be at least 1");
    const std::optional<Diagnosis> found = diagnose(options_, max_bytes_);
    if (found) json_ ? print_json(*found) : print_text(*found);
  }

  JobOptions options_;
  int64_t max_bytes_ = int64_t{256} << 20;
  bool json_ = false;
};

const Registration<Doctor> kDoctor("doctor", "Check the GPUs and MPI, and time each transport");

}  // namespace
}  // namespace fastnet::tools
