// JSON as people write it, with errors that name the field. All are `invalid_input`.
#pragma once

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <variant>

#include "graft/cxx/text.hpp"

namespace graft::host {

using Json = nlohmann::ordered_json;

// The value of a setting is one of JSON's scalars.
using ConfigValue = std::variant<bool, int64_t, double, std::string>;
using ConfigValues = std::map<std::string, ConfigValue, std::less<>>;

// Only json.cpp and the writers include the library's large header.
class JsonObject {
 public:
  // Takes UTF-8, with a byte order mark and comments. Refuses a field that occurs twice.
  static JsonObject parse(std::string_view text);

  // A field that is null counts as left out.
  bool has(std::string_view key) const { return find(key) != nullptr; }
  Names keys() const;
  void refuse_fields_but(const Names& known) const;
  // Checks "version". A newer one is `unsupported`.
  void expect_version(int64_t newest) const;

  // Without a fallback the field is required.
  std::string text(std::string_view key, std::optional<std::string> fallback = {}) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double number(std::string_view key, double fallback) const;
  bool flag(std::string_view key, bool fallback) const;
  ConfigValue scalar(std::string_view key) const;

  // These are empty if the field is left out.
  Names texts(std::string_view key) const;
  std::vector<int64_t> integers(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  std::vector<JsonObject> objects(std::string_view key) const;
  JsonObject object(std::string_view key) const;
  ConfigValues scalars(std::string_view key) const;

 private:
  explicit JsonObject(std::shared_ptr<const Json> value) : value_(std::move(value)) {}
  const Json* find(std::string_view key) const;

  std::shared_ptr<const Json> value_;
};

Json to_json(const ConfigValue& value);
// Indented, with a final newline. Bytes that are not UTF-8 are replaced.
std::string dump(const Json& value);

}  // namespace graft::host
