// What one PassContext sets, or what a stack of them adds up to.
#pragma once

#include <optional>

#include "context/config.hpp"
#include "graft/cxx/text.hpp"

namespace graft::host {

class Registry;

inline constexpr int kMaxOptLevel = 3;

enum class PassChoice { required, disabled };

struct Settings {
  std::optional<int> opt_level;
  std::map<std::string, PassChoice, std::less<>> passes;
  Names instruments;
  ConfigValues config;

  // For another process, to which instruments do not follow. It checks no names.
  static auto members(auto& it) { return std::tie(it.opt_level, it.passes, it.config); }

  // These throw GRAFT_INVALID_USAGE on what is unknown or out of range.
  void set_opt_level(int64_t level);
  void choose_pass(const Registry& registry, std::string_view pass, PassChoice choice);
  void add_instrument(const Registry& registry, std::string_view instrument);
  void set(const Registry& registry, std::string_view key, ConfigValue value);

  // Lists add up, and `inner` wins a conflict.
  void apply(const Settings& inner);

  int level() const { return opt_level.value_or(kMaxOptLevel); }
  bool is(std::string_view pass, PassChoice choice) const;
  Names chosen(PassChoice choice) const;
};

inline constexpr int64_t kContextFormatVersion = 1;

Settings parse_settings(const Registry& registry, std::string_view json);

}  // namespace graft::host
