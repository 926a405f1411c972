#include "fastnet/checkpoint/manifest.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/core/checksum.h"

namespace fastnet::checkpoint {
namespace {

constexpr std::array<std::pair<const char*, Record Manifest::*>, 4> kSections{{
    {"progress", &Manifest::progress},
    {"settings", &Manifest::settings},
    {"input", &Manifest::input},
    {"checksums", &Manifest::checksums},
}};
constexpr size_t kMaxKeys = 1000;

// yaml-cpp's emitter would replace what is not UTF-8, and so rename a class or a path. It also
// writes DEL as it is, which YAML forbids.
bool survives_emitting(const std::string& text) {
  if (text.find('\x7f') != std::string::npos) return false;
  YAML::Emitter probe;
  probe << YAML::DoubleQuoted << text;
  return YAML::Load(probe.c_str()).Scalar() == text;
}

// Text is always quoted, and a real always has a point, so that every value keeps its type.
struct Emit {
  YAML::Emitter& out;

  void operator()(std::monostate /*null*/) const { out << YAML::Null; }
  void operator()(bool value) const { out << value; }
  void operator()(int64_t value) const { out << std::to_string(value); }
  void operator()(double value) const {
    std::string text = fmt::format("{}", value);
    if (std::isfinite(value)) {
      if (text.find('.') == std::string::npos)
        text.insert(std::min(text.find('e'), text.size()), ".0");
    } else {
      text = std::isnan(value) ? ".nan" : (value > 0 ? ".inf" : "-.inf");
    }
    out << text;
  }
  void operator()(const std::string& text) const {
    if (survives_emitting(text)) {
      out << YAML::DoubleQuoted << text;
    } else {
      out << YAML::Binary(reinterpret_cast<const unsigned char*>(text.data()), text.size());
    }
  }
  template <class T>
  void operator()(const std::vector<T>& values) const {
    out << YAML::Flow << YAML::BeginSeq;
    for (const T& value : values) (*this)(value);
    out << YAML::EndSeq;
  }
};

void emit_fields(YAML::Emitter& out, const Record& record) {
  for (const auto& [key, value] : record.fields()) {
    out << YAML::Key << key << YAML::Value;
    std::visit(Emit{out}, value);
  }
}

class Reader {
 public:
  Reader(const std::string& origin, size_t bytes) : origin_(origin), budget_(2 * bytes) {}

  Record record(const YAML::Node& map, const std::string& name, bool skip_sections) {
    if (!map.IsMap() || map.size() > kMaxKeys) {
      throw InputError(fmt::format("{}: is not a section of at most {} keys", name, kMaxKeys));
    }
    Record result(name);
    for (const auto& field : map) {
      if (skip_sections && field.second.IsMap()) continue;
      result.set(text(field.first),
                 field.second.IsSequence() ? list(field.second) : scalar(field.second));
    }
    return result;
  }

 private:
  [[noreturn]] void fail(const YAML::Node& node, const char* cause) const {
    throw InputError(fmt::format("{}:{}: {}", origin_, node.Mark().line + 1, cause));
  }

  // YAML's aliases could otherwise blow a small file up.
  const std::string& text(const YAML::Node& node) {
    if (!node.IsScalar()) fail(node, "expected a plain value");
    if (node.Scalar().size() >= budget_) fail(node, "aliases repeat too much");
    budget_ -= node.Scalar().size() + 1;
    return node.Scalar();
  }

  Record::Value scalar(const YAML::Node& node) {
    if (node.IsNull()) return {};
    const std::string& word = text(node);
    if (node.Tag() == "tag:yaml.org,2002:binary") {
      const std::vector<unsigned char> bytes = YAML::DecodeBase64(word);
      return std::string(bytes.begin(), bytes.end());
    }
    if (node.Tag() == "!") return word;
    if (word == "true" || word == "false") return word == "true";
    const char* end = word.data() + word.size();
    const auto parses = [&](auto& number) {
      const auto [stop, error] = std::from_chars(word.data(), end, number);
      return error == std::errc() && stop == end;
    };
    if (int64_t whole = 0; parses(whole)) return whole;
    if (double real = 0; parses(real) || YAML::convert<double>::decode(node, real)) return real;
    return word;
  }

  template <class T>
  std::vector<T> list_of(const YAML::Node& node) {
    std::vector<T> values;
    for (const auto& element : node) {
      Record::Value value = scalar(element);
      if (!std::holds_alternative<T>(value)) fail(node, "a list holds only numbers or only texts");
      values.push_back(std::get<T>(std::move(value)));
    }
    return values;
  }

  Record::Value list(const YAML::Node& node) {
    const Record::Value first = node.size() == 0 ? int64_t{0} : scalar(node[0]);
    if (std::holds_alternative<int64_t>(first)) return list_of<int64_t>(node);
    if (std::holds_alternative<double>(first)) return list_of<double>(node);
    return list_of<std::string>(node);
  }

  const std::string& origin_;
  size_t budget_;
};

// The first line and the last are the same in every format version.
std::string verified_body(std::string_view text, const std::string& origin) {
  const size_t seal_bytes = seal_manifest("").size();
  std::string body(text.substr(0, text.size() - std::min(text.size(), seal_bytes)));
  if (seal_manifest(body) != text) {
    throw InputError(origin + ": does not match the checksum on its last line");
  }
  constexpr std::string_view kStart = "format_version: ";
  int version = 0;
  if (body.starts_with(kStart)) {
    std::from_chars(body.data() + kStart.size(), body.data() + body.size(), version);
  }
  if (version < 1) throw InputError(origin + ": does not start with a format version");
  if (version > kFormatVersion) {
    throw NewerFormat(
        fmt::format("{}: has format version {}, and this fastnet reads up to {}; use "
                    "a newer fastnet",
                    origin, version, kFormatVersion));
  }
  return body;
}

}  // namespace

std::string checksum_text(uint32_t checksum) { return fmt::format("crc32:{:08x}", checksum); }

std::string seal_manifest(const std::string& body) {
  return fmt::format("{}checksum: \"{}\"\n", body, checksum_text(checksum(body)));
}

std::string to_yaml(const Manifest& manifest) {
  YAML::Emitter out;
  out << YAML::BeginMap << YAML::Key << "format_version" << YAML::Value << kFormatVersion;
  emit_fields(out, manifest.top);
  for (const auto& [name, section] : kSections) {
    out << YAML::Key << name << YAML::Value << YAML::BeginMap;
    emit_fields(out, manifest.*section);
    out << YAML::EndMap;
  }
  out << YAML::EndMap;
  return seal_manifest(std::string(out.c_str()) + "\n");
}

Manifest parse_manifest(std::string_view text, const std::string& origin) {
  const std::string body = verified_body(text, origin);
  try {
    const YAML::Node root = YAML::Load(body);
    Reader reader(origin, body.size());
    Manifest manifest{.top = reader.record(root, origin, /*skip_sections=*/true)};
    for (const auto& [name, section] : kSections) {
      if (!root[name]) throw InputError(fmt::format("{}: has no section \"{}\"", origin, name));
      manifest.*section = reader.record(root[name], origin + ": " + name, /*skip_sections=*/false);
    }
    return manifest;
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}:{}: {}", origin, error.mark.line + 1, error.msg));
  }
}

}  // namespace fastnet::checkpoint
