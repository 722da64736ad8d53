// A plan as the CBOR of a payload's section "plan".
#pragma once

#include <nlohmann/json.hpp>

#include "graft/runtime.hpp"
#include "launch/plan.hpp"

namespace graft {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Formula, kind, left, right)
}  // namespace graft

namespace graft::launch {

// `upgrade` brings the plan of an earlier version up to date.
template <class BackendPlan>
BackendPlan decode(const Payload& payload, std::string_view backend, uint64_t newest_version,
                   void (*upgrade)(nlohmann::json&) = nullptr, std::string_view section = "plan") {
  if (payload.version() < 1 || payload.version() > newest_version) {
    throw unsupported("the ", backend, " partition has payload version ", payload.version(),
                      ", and this runtime reads up to version ", newest_version, "; update Graft");
  }
  const std::string_view bytes = payload.text_section(section);
  try {
    auto plan = nlohmann::json::from_cbor(bytes);
    if (payload.version() < newest_version) upgrade(plan);
    return plan.get<BackendPlan>();
  } catch (const nlohmann::json::exception& error) {
    throw invalid_input("the ", backend, " partition's plan is damaged: ", error.what());
  }
}

}  // namespace graft::launch
