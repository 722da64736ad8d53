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

// Likewise.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Plan, arena_bytes, steps, formulas, architecture,
                                                features, scratch_bytes, processor, symbol_prefix)

std::vector<uint8_t> encode(const Plan& plan) { return nlohmann::json::to_cbor(plan); }

std::vector<Plan> decode_plans(const Payload& payload) {
  std::vector<Plan> plans;
  do {
    plans.push_back(
        launch::decode<Plan>(payload, "cpu", kPayloadVersion, nullptr, plan_section(plans.size())));
  } while (payload.has_section(plan_section(plans.size())));
  return plans;
}

}  // namespace graft::cpu
