#include "cpu/plan.hpp"

#include "launch/encoding.hpp"

namespace graft::launch {

// With one arena and one block of weights, an index can only be a tensor's.
void to_json(nlohmann::json& json, const Address& address) {
  json = {{"space", address.space}, {"tensor", address.index}, {"offset", address.offset}};
}

void from_json(const nlohmann::json& json, Address& address) {
  address = {json.at("space"), json.at("tensor"), json.at("offset")};
}

// Released payloads have neither of the last two.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Step, name, sources, kernel, arguments, sizes,
                                                tasks, flops, bytes, peak_multiple, tie)

}  // namespace graft::launch

namespace graft::cpu {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, arena_bytes, steps, formulas, architecture, features,
                                   scratch_bytes)

std::vector<uint8_t> encode(const Plan& plan) { return nlohmann::json::to_cbor(plan); }

Plan decode_plan(const Payload& payload) {
  return launch::decode<Plan>(payload, "cpu", kPayloadVersion);
}

}  // namespace graft::cpu
