// Properties that hold for every valid graph, tried on random ones. Graph number N is always the
// same.
//
//   GRAFT_PROPERTY_SEED=1000 GRAFT_PROPERTY_COUNT=10000 build/tests/bin/property_test
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>

#include "graph/schema.hpp"
#include "graph/text.hpp"
#include "property/opening.hpp"
#include "samples/generator.hpp"
#include "support/compare.hpp"
#include "support/run.hpp"
#include "support/samples.hpp"

namespace graft::test {
namespace {

// What is wrong, or nothing.
using Fault = std::optional<std::string>;
using Property = std::function<Fault(const Sample&, uint64_t seed)>;

uint64_t from_environment(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  return text ? std::stoull(text) : fallback;
}

void report(const Sample& sample, uint64_t seed, const std::string& fault) {
  const std::string text = sample.text();
  const std::filesystem::path file =
      std::filesystem::path(testing::TempDir()) / concat("graft-property-", seed, ".txt");
  std::ofstream(file) << text;
  ADD_FAILURE() << "GRAFT_PROPERTY_SEED=" << seed << ": " << fault << "\n"
                << host::to_text(host::parse_graph(text), 16) << "The whole text is in " << file;
}

Sample generate_open(uint64_t seed) {
  Random random(seed * 31);
  return opened(generate(seed), random);
}

void check_on_random_graphs(const Property& property, Sample (*draw)(uint64_t) = generate) {
  const uint64_t first = from_environment("GRAFT_PROPERTY_SEED", 1);
  const uint64_t count = from_environment("GRAFT_PROPERTY_COUNT", 100);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const auto fault_of = [&](const Sample& sample) -> Fault {
      try {
        return property(sample, seed);
      } catch (const Error& error) {
        return error.what();
      }
    };
    Sample sample;
    ASSERT_NO_THROW(sample = draw(seed)) << "GRAFT_PROPERTY_SEED=" << seed;
    if (!fault_of(sample)) continue;
    const Sample least = shrink(sample, [&](const Sample& s) { return fault_of(s).has_value(); });
    report(least, seed, fault_of(least).value_or("it fails only at times"));
  }
}

Fault differs_from_reference(const Sample& sample, const Settings& settings) {
  const std::string text = sample.text();
  const Tensors inputs = sample.inputs();
  const Tensors expected = run_graph(text, inputs, {.target = "reference", .opt_level = 0});
  const embed::Model model = compile_graph(text, settings);
  // The second run meets whatever the first one left in the model's memory.
  for (int run = 1; run <= 2; ++run) {
    const Tensors actual = run_model(model, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      const double slack =
          sample.values[sample.outputs[i]].tolerance * std::max(1.0, expected[i].scale());
      if (const auto result = is_close(actual.at(i), expected[i], {.absolute = slack}); !result)
        return concat("run ", run, ", output y", i, ": ", result.message());
    }
  }
  return std::nullopt;
}

// One model has to agree at each size with `reference` compiled for just that size, and to refuse
// the sizes that this refuses.
Fault differs_at_some_size(const Sample& sample, const Settings& settings, uint64_t seed) {
  const std::string text = sample.text();
  const embed::Model model = compile_graph(text, settings);
  Random random(~seed);
  for (int run = 0; run < 4; ++run) {
    Dims values;
    embed::CompileOptions fixed;
    for (const auto& [value, min, max] : sample.symbols) {
      values.push_back(run == 1              ? value
                       : random.chance(0.15) ? min
                                             : random.integer(min, value + (value / 2) + 3));
      fixed.shapes.push_back({concat('n', fixed.shapes.size()), {values.back()}});
    }
    Tensors inputs;
    if (error_of([&] { inputs = resized_inputs(sample, values); }).code() != GRAFT_OK) continue;

    std::optional<embed::Model> oracle;
    const Error refusal = error_of([&] {
      embed::PassContext context = make_context(shared_session(), {});
      const embed::Scope scope(context);
      oracle.emplace(shared_session().open_memory(text).compile(fixed));
    });
    if (!oracle) {
      if (error_of([&] { run_model(model, inputs); }).code() == GRAFT_INVALID_INPUT) continue;
      return concat("at ", values, " it runs, and should not: ", refusal.what());
    }
    Tensors expected;
    // An index may be out of range at this size.
    if (error_of([&] { expected = run_model(*oracle, inputs); }).code() != GRAFT_OK) continue;
    const Tensors actual = run_model(model, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      const double slack =
          sample.values[sample.outputs[i]].tolerance * std::max(1.0, expected[i].scale());
      if (const auto result = is_close(actual.at(i), expected[i], {.absolute = slack}); !result)
        return concat("at ", values, ", output y", i, ": ", result.message());
    }
  }
  return std::nullopt;
}

// `key` gets one of the `choices` for each graph.
void check_on_open_graphs(const std::string& target, const std::string& key,
                          const std::vector<std::string>& choices) {
  const auto property = [&](const Sample& sample, uint64_t seed) -> Fault {
    const std::string& choice = choices[seed % choices.size()];
    const Settings settings{.target = target, .opt_level = 3, .config = {{key, choice}}};
    const Fault fault = differs_at_some_size(sample, settings, seed);
    return fault ? concat(key, '=', choice, ": ", *fault) : Fault();
  };
  check_on_random_graphs(property, generate_open);
}

TEST(OpenGraphs, PassesKeepTheResults) { check_on_open_graphs("reference", "threads", {"1"}); }

TEST(OpenGraphs, CpuAgreesWithReference) {
  check_on_open_graphs("cpu", "threads", {"1", "2", "3"});
}

TEST(OpenGraphs, OpenclAgreesWithReference) {
  check_on_open_graphs("opencl", "opencl.family", {"cpu", "mobile", "desktop"});
}

TEST(RandomGraphs, PassesKeepTheResults) {
  check_on_random_graphs([](const Sample& sample, uint64_t /*seed*/) {
    return differs_from_reference(sample, {.target = "reference", .opt_level = 3});
  });
}

TEST(RandomGraphs, CpuAgreesWithReference) {
  check_on_random_graphs([](const Sample& sample, uint64_t seed) -> Fault {
    Random random(~seed);
    const std::string lanes = random.pick({"4", "8", "16"});
    const std::string threads = random.pick({"1", "2", "3"});
    const Fault fault = differs_from_reference(
        sample,
        {.target = "cpu", .opt_level = 3, .config = {{"cpu.lanes", lanes}, {"threads", threads}}});
    return fault ? concat("cpu.lanes=", lanes, " threads=", threads, ": ", *fault) : Fault();
  });
}

TEST(RandomGraphs, OpenclAgreesWithReference) {
  check_on_random_graphs([](const Sample& sample, uint64_t seed) -> Fault {
    Random random(~seed);
    const std::string family = random.pick({"cpu", "mobile", "desktop"});
    const std::string lanes = random.pick({"4", "8", "16"});
    const Fault fault = differs_from_reference(
        sample, {.target = "opencl",
                 .opt_level = 3,
                 .config = {{"opencl.family", family}, {"opencl.lanes", lanes}}});
    return fault ? concat("opencl.family=", family, " opencl.lanes=", lanes, ": ", *fault)
                 : Fault();
  });
}

// What it leaves goes to `cpu`, whose kernels take far less time to build than `opencl`'s.
TEST(RandomGraphs, ClmlAgreesWithReference) {
  check_on_random_graphs([](const Sample& sample, uint64_t seed) {
    return differs_from_reference(sample,
                                  {.target = "clml,cpu",
                                   .opt_level = seed % 2 ? 3 : 0,
                                   .config = {{"fallback", "true"}, {"clml.islands", "true"}}});
  });
}

TEST(RandomGraphs, TheTextFormRoundTrips) {
  check_on_random_graphs([](const Sample& sample, uint64_t /*seed*/) -> Fault {
    const std::string printed = host::to_text(host::parse_graph(sample.text()));
    if (host::to_text(host::parse_graph(printed)) != printed) return "it prints differently";
    const auto result = is_close(run_graph(printed, sample.inputs()),
                                 run_graph(sample.text(), sample.inputs()), kExact);
    return result ? Fault() : concat("its printed form computes otherwise: ", result.message());
  });
}

TEST(Generator, ReachesEveryOpAndType) {
  std::set<std::string_view> missing;
  for (const host::Schema& schema : host::all_schemas()) missing.insert(schema.name);
  // Only the host and `reference` run these.
  for (const char* op : {"if", "loop", "sort", "rank_rows", "suppress_boxes"}) missing.erase(op);
  for (const auto& [dtype, name] : kDTypeNames) missing.insert(name);
  for (uint64_t seed = 1; seed <= 2000 && !missing.empty(); ++seed) {
    for (const Definition& value :
         (missing.contains("extent") ? generate_open : generate)(seed).values) {
      missing.erase(value.op);
      missing.erase(to_string(value.data.dtype));
    }
  }
  EXPECT_THAT(missing, testing::IsEmpty());
}

TEST(Shrinking, LeavesOnlyTheNodeAtFault) {
  const auto has_conv = [](const Sample& s) {
    return s.text().find(" = conv(") != std::string::npos;
  };
  const auto count_nodes = [](const Sample& s) { return host::parse_graph(s.text()).node_count(); };
  uint64_t seed = 1;
  while (!has_conv(generate(seed)) || count_nodes(generate(seed)) < 5) ++seed;
  const Sample least = shrink(generate(seed), has_conv);
  EXPECT_TRUE(has_conv(least));
  EXPECT_EQ(count_nodes(least), 1);
}

}  // namespace
}  // namespace graft::test
