#include "opencl/plan.hpp"

#include <nlohmann/json.hpp>

#include "graft/cxx/error.hpp"

namespace graft {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Formula, kind, left, right)
}  // namespace graft

namespace graft::opencl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Block, kind, offset, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, space, index, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, name, sources, kernel, arguments, sizes, tasks, work_items,
                                   group_size, has_fixed_group, scratch_bytes, may_fail, flops,
                                   bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, needs_f64, arenas, blocks, steps, formulas)

std::vector<uint8_t> encode(const Plan& plan) { return nlohmann::json::to_cbor(plan); }

Plan decode_plan(std::span<const std::byte> bytes, uint64_t version) {
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  try {
    auto plan = nlohmann::json::from_cbor(first, first + bytes.size());
    if (version == 1) plan["arenas"] = nlohmann::json::array({plan.at("arena_bytes")});
    return plan.get<Plan>();
  } catch (const nlohmann::json::exception& error) {
    throw invalid_input("the opencl partition's plan is damaged: ", error.what());
  }
}

}  // namespace graft::opencl
