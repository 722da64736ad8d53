#include "opencl/plan.hpp"

#include "launch/encoding.hpp"

namespace graft::launch {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, space, index, offset)
}  // namespace graft::launch

namespace graft::opencl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Block, kind, offset, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, name, sources, kernel, arguments, sizes, tasks, flops,
                                   bytes, work_items, group_size, has_fixed_group, scratch_bytes,
                                   may_fail, tie)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, arenas, steps, formulas, needs_f64, blocks)

std::vector<uint8_t> encode(const Plan& plan) { return nlohmann::json::to_cbor(plan); }

Plan decode_plan(const Payload& payload) {
  return launch::decode<Plan>(payload, "opencl", kPayloadVersion, [](nlohmann::json& plan) {
    plan["arenas"] = nlohmann::json::array({plan.at("arena_bytes")});
    for (nlohmann::json& step : plan.at("steps")) step["tie"] = nlohmann::json::array();
  });
}

}  // namespace graft::opencl
