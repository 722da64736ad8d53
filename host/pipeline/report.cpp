#include "pipeline/report.hpp"

#include <nlohmann/json.hpp>

#include "errors/codes.hpp"
#include "support/json.hpp"

namespace graft::host {
namespace {

constexpr int kReportFormatVersion = 1;

Json describe_bound_input(const std::string& name, const Tensor& tensor) {
  const DType dtype = tensor.type.dtype;
  const std::byte* elements = tensor.constant->bytes().data();
  Json value = Json::array();
  for (int64_t i = 0; i < element_count(tensor.type.shape); ++i) {
    value.push_back(is_float(dtype) ? Json(load_element<double>(dtype, elements, i))
                                    : Json(load_element<int64_t>(dtype, elements, i)));
  }
  return {{"name", name}, {"type", to_string(tensor.type)}, {"value", value}};
}

// Those of a body follow the `if` or `loop` that runs it.
void add_partitions(Json& list, const Program& program) {
  for (const Partition& partition : program.partitions) {
    list.push_back({{"backend", partition.backend}, {"ops", partition.ops}});
    for (const Program& body : partition.bodies) add_partitions(list, body);
  }
}

}  // namespace

std::string report_json(const Report& report, const Program* program) {
  Json json{{"version", kReportFormatVersion}, {"target", report.target},
            {"passes", Json::array()},         {"ops", report.ops},
            {"partitions", Json::array()},     {"declined", Json::array()},
            {"bound_inputs", Json::array()},   {"dimensions", Json::array()},
            {"errors", Json::array()}};
  for (const auto& [name, status, milliseconds, reason, has_edited] : report.passes) {
    json["passes"].push_back(
        {{"name", name}, {"status", status}, {"ms", milliseconds}, {"edited", has_edited}});
    if (!reason.empty()) json["passes"].back()["reason"] = reason;
  }
  for (const auto& [backend, op, reason, node, was_claimed, count] : report.declined) {
    json["declined"].push_back({{"backend", backend},
                                {"op", op},
                                {"count", count},
                                {"node", node},
                                {"reason", reason},
                                {"claimed", was_claimed}});
  }
  for (const auto& [source, code, message] : report.errors)
    json["errors"].push_back({{"source", source}, {"code", code_name(code)}, {"message", message}});
  if (!program) return dump(json);

  add_partitions(json["partitions"], *program);
  for (const auto& [name, bounds, tensor, axis] : program->symbols) {
    const bool is_given =
        axis != Measure::kElement && std::ranges::count(program->inputs, tensor, &Port::tensor) > 0;
    json["dimensions"].push_back({{"name", name},
                                  {"min", bounds.min},
                                  {"max", bounds.max},
                                  {"from", is_given ? "input" : "data"}});
  }
  for (const Port& input : program->inputs) {
    if (input.is_bound)
      json["bound_inputs"].push_back(
          describe_bound_input(input.name, program->tensors[input.tensor]));
  }
  return dump(json);
}

}  // namespace graft::host
