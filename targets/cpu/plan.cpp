#include "cpu/plan.hpp"

#include <nlohmann/json.hpp>

#include "graft/cxx/error.hpp"

namespace graft {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Formula, kind, left, right)
}  // namespace graft

namespace graft::cpu {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, space, tensor, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, name, sources, kernel, arguments, tasks, flops, bytes,
                                   sizes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, architecture, features, arena_bytes, scratch_bytes, steps,
                                   formulas)

std::vector<uint8_t> encode(const Plan& plan) { return nlohmann::json::to_cbor(plan); }

Plan decode_plan(std::span<const std::byte> bytes) {
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  try {
    return nlohmann::json::from_cbor(first, first + bytes.size()).get<Plan>();
  } catch (const nlohmann::json::exception& error) {
    throw invalid_input("the cpu partition's plan is damaged: ", error.what());
  }
}

}  // namespace graft::cpu
