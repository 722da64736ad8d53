#include "context/config.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "graft/cxx/text.hpp"

namespace graft::host {
namespace {

constexpr std::array<std::string_view, 4> kTypeNames{"bool", "int", "float", "string"};
constexpr std::array<std::string_view, 4> kTypeWords{"true or false", "an integer", "a number",
                                                     "a string"};

template <class Number>
std::optional<ConfigValue> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<ConfigValue> parse_flag(std::string_view text) {
  if (contains({"true", "True", "1", "on", "yes"}, text)) return true;
  if (contains({"false", "False", "0", "off", "no"}, text)) return false;
  return std::nullopt;
}

}  // namespace

std::string_view type_name(const ConfigValue& value) { return kTypeNames[value.index()]; }

std::optional<ConfigValue> zero_of_type(std::string_view name) {
  for (const ConfigValue& zero : {ConfigValue(false), ConfigValue(int64_t{0}), ConfigValue(0.0),
                                  ConfigValue(std::string())}) {
    if (type_name(zero) == name) return zero;
  }
  return std::nullopt;
}

std::string to_text(const ConfigValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&value)) return concat(*integer);
  if (const auto* number = std::get_if<double>(&value)) return concat(*number);
  return concat("'", std::get<std::string>(value), "'");
}

ConfigValue ConfigKey::accept(ConfigValue value) const {
  const auto refuse = [&](std::string_view expected) {
    return usage_error("the config key '", key, "' takes ", expected, ", not ", to_text(value));
  };
  // JSON does not tell 2 from 2.0.
  if (const auto* integer = std::get_if<int64_t>(&value);
      integer && std::holds_alternative<double>(default_value)) {
    value = static_cast<double>(*integer);
  }
  if (const auto* number = std::get_if<double>(&value)) {
    if (!std::isfinite(*number)) throw refuse(kTypeWords[default_value.index()]);
    if (std::holds_alternative<int64_t>(default_value) && std::trunc(*number) == *number &&
        std::abs(*number) < 0x1p53) {
      value = static_cast<int64_t>(*number);
    }
  }
  if (value.index() != default_value.index()) throw refuse(kTypeWords[default_value.index()]);

  if (const auto* integer = std::get_if<int64_t>(&value);
      integer && (*integer < min || *integer > max))
    throw refuse(concat("an integer from ", min, " to ", max));
  if (const auto* number = std::get_if<double>(&value); number && min == 0 && *number < 0)
    throw refuse("a number that is not negative");
  if (const auto* text = std::get_if<std::string>(&value);
      text && !choices.empty() && !contains(choices, *text)) {
    throw refuse(concat("'", join(choices, "' or '"), "'"));
  }
  return value;
}

ConfigValue ConfigKey::parse(std::string_view text) const {
  std::optional<ConfigValue> value;
  if (std::holds_alternative<bool>(default_value)) value = parse_flag(text);
  if (std::holds_alternative<int64_t>(default_value)) value = parse_number<int64_t>(text);
  if (std::holds_alternative<double>(default_value)) value = parse_number<double>(text);
  return accept(value.value_or(std::string(text)));
}

const std::vector<ConfigKey>& host_config_keys() {
  static const std::vector<ConfigKey> kKeys{
      {.key = "target",
       .default_value = std::string(kDefaultTarget),
       .help = "A target's name, or backends with commas between them"},
      {.key = "arch.triple",
       .default_value = std::string(),
       .help = "The target triple to compile for; empty is this machine's"},
      {.key = "arch.cpu",
       .default_value = std::string(),
       .help = "The processors to compile for, with commas between them; empty is this machine's"},
      {.key = "export.name",
       .default_value = std::string(),
       .help = "For plugins to read: the name of the library that is being exported, if one is"},
      {.key = "threads",
       .default_value = int64_t{0},
       .help = "Threads for one inference; 0 is as many as the CPUs that the process may use",
       .min = 0,
       .max = 1024},
      {.key = "fallback",
       .default_value = true,
       .help = "Whether backends on other devices than the first, and reference, may run nodes"},
      {.key = "cache", .default_value = true, .help = "Whether compiles use the cache on disk"},
      {.key = "cache.from_memory",
       .default_value = false,
       .help = "Whether a model that comes from memory or a pipe is cached too, with its weights"},
      {.key = "cache.limit_mb",
       .default_value = int64_t{4096},
       .help = "The most that the cache may hold, in MiB",
       .min = 1,
       .max = 1 << 30},
      {.key = "map_files",
       .default_value = false,
       .help = "Map models and artifacts instead of reading them; nobody may write into them then"},
      {.key = "error.limit",
       .default_value = int64_t{16},
       .help = "Failures in a row, of one plugin within one call, at which error.on_limit applies",
       .min = 1,
       .max = 1 << 30},
      {.key = "error.on_limit",
       .default_value = std::string("continue"),
       .help = "'continue' logs further failures at debug level; 'abort' stops",
       .choices = {"continue", "abort"}},
      {.key = "verify",
       .default_value = false,
       .help = "Whether each pass and each compiled partition is compared with reference"},
      {.key = "isolate",
       .default_value = false,
       .help = "Whether passes, codegens and the trial runs of verify work in other processes"},
      {.key = "isolate.seconds",
       .default_value = 60.0,
       .help = "The time limit for each call into such a process",
       .min = 0},
      {.key = "tune.build_seconds",
       .default_value = 60.0,
       .help = "The time limit for building a candidate",
       .min = 0},
      {.key = "tune.run_seconds",
       .default_value = 30.0,
       .help = "The time limit for loading, checking and timing a candidate",
       .min = 0},
      {.key = "tune.turn_ms",
       .default_value = 2.0,
       .help = "The least duration of each of the turns in which a candidate is timed",
       .min = 0}};
  return kKeys;
}

}  // namespace graft::host
