// A plan as the CBOR of a payload's section "plan".
#pragma once

#include <nlohmann/json.hpp>

#include "graft/runtime.hpp"
#include "launch/plan.hpp"

namespace graft {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Formula, kind, left, right)
}  // namespace graft

namespace graft::launch {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, space, index, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, name, sources, kernel, arguments, sizes, tasks, flops,
                                   bytes)

// Version 1 had one arena, and the cpu backend's addresses had another word for their index.
inline void upgrade_version_1(nlohmann::json& plan) {
  plan["arenas"] = nlohmann::json::array({plan.at("arena_bytes")});
  for (nlohmann::json& step : plan.at("steps")) {
    for (nlohmann::json& address : step.at("arguments")) {
      if (address.contains("tensor")) address["index"] = address["tensor"];
    }
  }
}

template <class BackendPlan>
BackendPlan decode(const Payload& payload, std::string_view backend, uint64_t newest_version) {
  if (payload.version() < 1 || payload.version() > newest_version) {
    throw unsupported("the ", backend, " partition has payload version ", payload.version(),
                      ", and this runtime reads versions 1 to ", newest_version, "; update Graft");
  }
  const std::string_view bytes = payload.text_section("plan");
  try {
    auto plan = nlohmann::json::from_cbor(bytes);
    if (payload.version() == 1) upgrade_version_1(plan);
    return plan.get<BackendPlan>();
  } catch (const nlohmann::json::exception& error) {
    throw invalid_input("the ", backend, " partition's plan is damaged: ", error.what());
  }
}

}  // namespace graft::launch
