// Compiling graph text for adreno, and comparing its results with those of `reference`.
#pragma once

#include <gmock/gmock.h>

#include <cmath>

#include "support/compare.hpp"
#include "support/run.hpp"
#include "support/samples.hpp"

namespace graft::test {

using Lines = std::vector<std::string>;
using Config = std::map<std::string, std::string>;

inline std::string input(std::string_view name, const Dims& dims) {
  return concat("input %", name, ": f32", dims, '\n');
}

// Its elements lie in [low, 1].
inline std::string constant(std::string_view name, const Dims& dims, double low = -1) {
  const Tensor tensor =
      Random(std::hash<std::string_view>()(name)).tensor(DType::f32, dims, low, 1);
  return concat("const %", name, ": f32", dims, " = ", tensor.elements_text(), '\n');
}

// %NAME is the batch norm of %`of`.
inline std::string norm(std::string_view name, std::string_view of, int64_t channels,
                        int axis = 1) {
  std::string constants;
  std::string operands;
  for (const std::string_view role : {"scale", "shift", "mean", "variance"}) {
    constants += constant(concat(name, role), {channels}, role == "variance" ? 0.25 : -1);
    operands += concat(", %", name, role);
  }
  return concat(constants, '%', name, " = batch_norm(%", of, operands,
                ") {epsilon = 0.125, axis = ", axis, "}\n");
}

class Adreno : public testing::Test {
 protected:
  Adreno() {
    session.set_log(GRAFT_LOG_NOTICE, [this](graft_log_level level, std::string_view text) {
      (level == GRAFT_LOG_OUTPUT ? dumps : messages).emplace_back(text);
    });
  }

  // Without fallback, with islands of any size, and at level 0 unless `settings` say otherwise.
  // Keeps the report.
  embed::Model compile(const std::string& body, Settings settings = {},
                       embed::CompileOptions options = {}) {
    if (settings.target == "reference") settings.target = "adreno";
    settings.config.insert({{"clml.dump", "true"}, {"clml.islands", "true"}});
    dumps.clear();
    messages.clear();
    embed::PassContext context = make_context(session, settings);
    const embed::Scope scope(context);
    options.report = &report;
    return session.open_memory("graft 1\n" + body).compile(options);
  }

  // On random inputs, and again with a NaN and both infinities in each.
  void expect_right(const std::string& body, const Settings& settings = {}) {
    const embed::Model model = compile(body, settings);
    const embed::Model reference = compile_graph("graft 1\n" + body);
    Tensors inputs = random_inputs(reference);
    Random random(7);
    for (int round = 0; round < 2; ++round) {
      EXPECT_TRUE(is_close(run_model(model, inputs), run_model(reference, inputs)));
      for (Tensor& tensor : inputs) {
        for (const double odd : {std::nan(""), HUGE_VAL, -HUGE_VAL})
          tensor.set(random.integer(0, tensor.size() - 1), odd);
      }
    }
  }

  // The names of the calls in a run, without their shapes.
  Lines calls(const std::string& body, const Settings& settings = {}) {
    const embed::Model model = compile(body, settings);
    Lines names;
    run_model(model, random_inputs(model),
              {.on_kernel = [&](std::string_view, const graft_kernel_event& event) {
                const std::string_view name = view(event.name);
                names.emplace_back(name.substr(0, name.find(' ')));
              }});
    return names;
  }

  bool runs_on(std::string_view backend) const {
    const size_t start = report.find(R"("partitions")");
    return report.find(concat(R"("backend": ")", backend, '"'), start) <
           report.find(R"("declined")");
  }

  Lines dumps;
  Lines messages;
  std::string report;
  embed::Session session{GRAFT_SEARCH_BUNDLED};
};

}  // namespace graft::test
