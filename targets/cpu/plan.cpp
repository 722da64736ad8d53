#include "cpu/plan.hpp"

#include "launch/encoding.hpp"

namespace graft::cpu {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, arenas, steps, formulas, architecture, features,
                                   scratch_bytes)

std::vector<uint8_t> encode(const Plan& plan) { return nlohmann::json::to_cbor(plan); }

Plan decode_plan(const Payload& payload) {
  return launch::decode<Plan>(payload, "cpu", kPayloadVersion);
}

}  // namespace graft::cpu
