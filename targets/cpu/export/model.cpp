#include "cpu/export/model.hpp"

#include <nlohmann/json.hpp>

#include "graft/cxx/text.hpp"

namespace graft::cpu {
namespace {

std::vector<Plan> read_plans(const artifact::Partition& partition) {
  std::vector<graft_section> sections;
  sections.reserve(partition.sections.size());
  for (const auto& [name, bytes] : partition.sections)
    sections.push_back({borrow(name), {std::to_address(bytes.begin()), bytes.size()}});
  const graft_payload payload{sizeof payload, static_cast<uint64_t>(partition.payload_version),
                              sections.data(), sections.size()};
  return decode_plans(Payload(&payload));
}

// As the model says, or else as exporters name a decoder's caches.
std::string input_that_follows(const artifact::Program& program, std::string_view output) {
  if (const auto meaning = program.meanings.find(output); meaning != program.meanings.end()) {
    const auto json = nlohmann::json::parse(meaning->second, nullptr, false);
    if (json.contains("cache_of")) return json["cache_of"];
  }
  constexpr std::string_view kPresent = "present";
  const size_t start = output.find(kPresent);
  if (start == std::string_view::npos) return {};
  return std::string(output).replace(start, kPresent.size(), "past_key_values");
}

}  // namespace

LibraryModel::LibraryModel(std::string library_name, std::string_view artifact)
    : name(std::move(library_name)), program(artifact::read(artifact)) {
  if (program.outputs.empty()) throw unsupported("the model has no output to export");
  std::ranges::remove_copy_if(program.inputs, std::back_inserter(inputs),
                              &artifact::Port::is_bound);
  artifact::for_each_program(program, [&](const artifact::Program& each) {
    is_fixed = is_fixed && each.symbols.empty();
    if (std::ranges::count(each.symbols, artifact::Symbol::kRandom, &artifact::Symbol::axis) > 0)
      throw unsupported("a library draws no random numbers");
    for (const artifact::Partition& partition : each.partitions) {
      if (partition.bodies.empty()) add_partition(partition);
    }
  });
  if (processors.empty()) processors.push_back({"any"});

  // In the order in which the inputs have them.
  for (const artifact::Port& input : inputs) {
    for (const int64_t extent : tensor_of(input).shape) {
      if (extent >= 0 || ~extent >= std::ssize(program.symbols)) continue;
      if (std::ranges::count(dimensions, ~extent) == 0) dimensions.push_back(~extent);
    }
  }
  find_carries();
}

void LibraryModel::add_partition(const artifact::Partition& partition) {
  const std::vector<Plan>& plans = plans_[&partition] = read_plans(partition);
  processors.resize(plans.size());
  for (size_t i = 0; i < plans.size(); ++i) {
    processors[i].name = plans[i].processor;
    for (const std::string& feature : plans[i].features) {
      if (!contains(processors[i].features, feature)) processors[i].features.push_back(feature);
    }
  }
}

void LibraryModel::find_carries() {
  for (size_t output = 0; output < program.outputs.size(); ++output) {
    const artifact::Port& present = program.outputs[output];
    const std::string wanted = input_that_follows(program, present.name);
    const auto past = std::ranges::find(inputs, wanted, &artifact::Port::name);
    if (wanted.empty() || past == inputs.end() ||
        tensor_of(*past).dtype != tensor_of(present).dtype ||
        past->axes.size() != present.axes.size())
      continue;
    carries.push_back({output, static_cast<size_t>(past - inputs.begin()),
                       may_tie(past->tensor, present.tensor)});
  }
}

// Only the partition that writes the output may need the input, and it has to allow that.
bool LibraryModel::may_tie(int64_t past, int64_t present) const {
  const auto reads = [&](const artifact::Partition& one) {
    return std::ranges::count(one.inputs, past) > 0;
  };
  if (std::ranges::count(program.outputs, present, &artifact::Port::tensor) > 1 ||
      std::ranges::count(program.outputs, past, &artifact::Port::tensor) > 0 ||
      std::ranges::count_if(program.partitions, reads) != 1)
    return false;
  const artifact::Partition& reader = *std::ranges::find_if(program.partitions, reads);
  const auto output = std::ranges::find(reader.outputs, present);
  return reader.bodies.empty() && output != reader.outputs.end() &&
         std::ranges::all_of(plans_of(reader), [&](const Plan& plan) {
           return plan.may_tie(std::ranges::find(reader.inputs, past) - reader.inputs.begin(),
                               output - reader.outputs.begin());
         });
}

}  // namespace graft::cpu
