#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace fastnet::checkpoint {

// Named values that keep their order and type: a section of a manifest, or one JSON object.
class Record {
 public:
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string,
                             std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;
  using Field = std::pair<std::string, Value>;

  Record() = default;
  // `origin` names the record in errors: "run/step-000000469/manifest.yaml: settings".
  explicit Record(std::string origin) : origin_(std::move(origin)) {}

  Record& set(const std::string& key, Value value);
  bool has(const std::string& key) const;  // false for a null too
  const std::vector<Field>& fields() const { return fields_; }

  // Each throws an InputError if the key is missing or holds another type.
  bool boolean(const std::string& key) const;
  int64_t integer(const std::string& key) const;
  double real(const std::string& key) const;  // takes an integer too
  std::string text(const std::string& key) const;
  std::vector<int64_t> integers(const std::string& key) const;
  std::vector<double> reals(const std::string& key) const;
  std::vector<std::string> texts(const std::string& key) const;

  // On one line. A number that is not finite becomes null.
  std::string json() const;

 private:
  const Value* find(const std::string& key) const;
  template <class T>
  T get(const std::string& key, const char* expected) const;

  std::string origin_;
  std::vector<Field> fields_;
};

}  // namespace fastnet::checkpoint
