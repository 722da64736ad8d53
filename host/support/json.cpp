#include "support/json.hpp"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "support/utf8.hpp"

namespace graft::host {
namespace {

constexpr size_t kMaxBytes = 1 << 20;
constexpr int kMaxDepth = 16;

Json parse_json(std::string_view text) {
  if (text.size() > kMaxBytes) throw invalid_input("the JSON text is larger than 1 MB");
  std::vector<std::set<std::string>> open_objects;
  const auto inspect = [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth > kMaxDepth) throw invalid_input("the JSON text is nested too deeply");
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(parsed.get<std::string>()).second) {
      throw invalid_input("the field '", parsed.get<std::string>(), "' occurs twice");
    }
    return true;
  };
  try {
    return Json::parse(decode_utf8(text), inspect, /*allow_exceptions=*/true,
                       /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.NAME] cause"
    throw invalid_input("not valid JSON: ", message.substr(message.find("] ") + 2));
  }
}

Error wrong_type(std::string_view key, std::string_view expected, const Json* found) {
  if (!found) return invalid_input("the field '", key, "' is missing");
  const std::string shown = found->is_structured()
                                ? concat("an ", found->type_name())
                                : found->dump(-1, ' ', false, Json::error_handler_t::replace);
  return invalid_input("'", key, "' must be ", expected, ", not ", shown);
}

int64_t to_integer(std::string_view key, const Json* value) {
  // Some writers spell every number with a decimal point.
  if (value && value->is_number() && std::abs(value->get<double>()) < 0x1p63 &&
      std::trunc(value->get<double>()) == value->get<double>()) {
    return value->get<int64_t>();
  }
  throw wrong_type(key, "an integer", value);
}

template <class Read>
auto list_of(std::string_view key, const Json* value, const Read& read) {
  if (value && !value->is_array()) throw wrong_type(key, "a list", value);
  std::vector<decltype(read(*value))> list;
  for (size_t i = 0; value && i < value->size(); ++i) list.push_back(read((*value)[i]));
  return list;
}

}  // namespace

JsonObject JsonObject::parse(std::string_view text) {
  auto value = std::make_shared<const Json>(parse_json(text));
  if (!value->is_object()) throw invalid_input("the JSON text must be an object in { }");
  return JsonObject(std::move(value));
}

const Json* JsonObject::find(std::string_view key) const {
  const auto found = value_->find(std::string(key));
  return found == value_->end() || found->is_null() ? nullptr : &*found;
}

Names JsonObject::keys() const {
  Names keys;
  for (const auto& item : value_->items()) keys.push_back(item.key());
  return keys;
}

void JsonObject::refuse_fields_but(const Names& known) const {
  for (const std::string& key : keys()) {
    if (!contains(known, key)) throw invalid_input(unknown_name("field", key, known));
  }
}

void JsonObject::expect_version(int64_t newest) const {
  if (!has("version")) throw invalid_input("the field 'version' is missing; it is ", newest);
  const int64_t version = integer("version");
  if (version < 1) throw invalid_input("there is no format version ", version);
  if (version > newest)
    throw unsupported("its format has version ", version, ", and this Graft reads up to ", newest);
}

std::string JsonObject::text(std::string_view key, std::optional<std::string> fallback) const {
  const Json* value = find(key);
  if (!value && fallback) return std::move(*fallback);
  if (!value || !value->is_string()) throw wrong_type(key, "a string", value);
  return value->get<std::string>();
}

int64_t JsonObject::integer(std::string_view key, std::optional<int64_t> fallback) const {
  const Json* value = find(key);
  return !value && fallback ? *fallback : to_integer(key, value);
}

double JsonObject::number(std::string_view key, double fallback) const {
  const Json* value = find(key);
  if (value && !value->is_number()) throw wrong_type(key, "a number", value);
  return value ? value->get<double>() : fallback;
}

bool JsonObject::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (value && !value->is_boolean()) throw wrong_type(key, "true or false", value);
  return value ? value->get<bool>() : fallback;
}

ConfigValue JsonObject::scalar(std::string_view key) const {
  const Json* value = find(key);
  if (!value || value->is_structured()) throw wrong_type(key, "a flag, number or string", value);
  if (value->is_boolean()) return value->get<bool>();
  if (value->is_string()) return value->get<std::string>();
  if (value->is_number_float()) return value->get<double>();
  return to_integer(key, value);
}

Names JsonObject::texts(std::string_view key) const {
  return list_of(key, find(key), [&](const Json& element) {
    if (!element.is_string()) throw wrong_type(key, "a list of strings", &element);
    return element.get<std::string>();
  });
}

std::vector<int64_t> JsonObject::integers(std::string_view key) const {
  return list_of(key, find(key), [&](const Json& element) { return to_integer(key, &element); });
}

std::vector<double> JsonObject::numbers(std::string_view key) const {
  return list_of(key, find(key), [&](const Json& element) {
    if (!element.is_number()) throw wrong_type(key, "a list of numbers", &element);
    return element.get<double>();
  });
}

std::vector<JsonObject> JsonObject::objects(std::string_view key) const {
  return list_of(key, find(key), [&](const Json& element) {
    if (!element.is_object()) throw wrong_type(key, "a list of objects", &element);
    return JsonObject({value_, &element});
  });
}

JsonObject JsonObject::object(std::string_view key) const {
  const Json* value = find(key);
  if (!value) return JsonObject(std::make_shared<const Json>(Json::object()));
  if (!value->is_object()) throw wrong_type(key, "an object", value);
  return JsonObject({value_, value});
}

ConfigValues JsonObject::scalars(std::string_view key) const {
  const JsonObject fields = object(key);
  ConfigValues values;
  for (const std::string& name : fields.keys()) {
    if (fields.has(name)) values[name] = fields.scalar(name);
  }
  return values;
}

Json to_json(const ConfigValue& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

std::string dump(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace graft::host
