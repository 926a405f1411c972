// An event file is a row of checksummed records, each a protocol buffer of TensorFlow's type Event.
// We need seven of its fields, which is less code to write than to generate.

#include "fastnet/report/tensorboard.h"

#include <fmt/core.h>

#include <bit>
#include <chrono>

#include "fastnet/core/bytes.h"
#include "fastnet/report/history.h"

namespace fastnet::report {
namespace {

// Field numbers, from event.proto and summary.proto.
enum EventField { wall_time = 1, event_step = 2, file_version = 3, summary = 5, session_log = 7 };
enum SummaryField { summary_value = 1 };
enum ValueField { value_tag = 1, simple_value = 2 };
enum SessionField { session_status = 1 };
constexpr int kSessionStart = 1;

template <class T>
std::string bytes_of(T value) {
  ByteWriter writer;
  writer.put(value);
  return writer.bytes();
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// A field starts with its number and, in the low three bits, how its value is laid out.
std::string field(int number, int64_t value) { return varint(number << 3 | 0) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }
std::string field(int number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}

// CRC-32C, which zlib lacks, with TensorFlow's mask.
uint32_t masked_checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
  }
  return std::rotr(~crc, 15) + 0xa282ead8U;
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string event(int64_t step, const std::string& content) {
  const std::string body =
      field(wall_time, seconds_since_1970()) + field(event_step, step) + content;
  const std::string length = bytes_of(uint64_t{body.size()});
  return length + bytes_of(masked_checksum(length)) + body + bytes_of(masked_checksum(body));
}

std::string scalars(const Reading& reading) {
  std::string values;
  const auto add = [&](const std::string& tag, double value) {
    values += field(summary_value,
                    field(value_tag, tag) + field(simple_value, static_cast<float>(value)));
  };
  // TensorBoard groups its charts by what comes before the slash.
  constexpr std::string_view kTest = "test_";
  for (const auto& [name, value] : reading.figures) {
    add(name.starts_with(kTest) ? "test/" + name.substr(kTest.size()) : "train/" + name, value);
  }
  for (const auto& [rank, figures] : reading.workers) {
    for (const auto& [name, value] : figures) add(fmt::format("worker_{}/{}", name, rank), value);
  }
  return field(summary, values);
}

}  // namespace

void EventLog::add(const checkpoint::Record& metrics) {
  // Going through JSON drops what is not finite, and mends names that are not UTF-8.
  const std::optional<Reading> reading = parse_reading(metrics.json());
  if (!reading) return;
  if (!file_) {
    // TensorBoard reads a directory's files in the order of their names.
    file_.emplace(fmt::format("{}/events.out.tfevents.{:.6f}.fastnet", run_, seconds_since_1970()),
                  File::Mode::append);
    file_->write(
        event(0, field(file_version, std::string("brain.Event:2"))) +
        event(first_step_ + 1, field(session_log, field(session_status, int64_t{kSessionStart}))));
  }
  file_->write(event(reading->step, scalars(*reading)));
}

}  // namespace fastnet::report
