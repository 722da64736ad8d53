#include "equivalence.hpp"

#include <cmath>

#include "graph/derive.hpp"
#include "graph/text.hpp"
#include "support/compare.hpp"
#include "support/run.hpp"

namespace graft::test {
namespace {

// With each symbol at the top of its range.
embed::Model compile_fixed(const std::string& text) {
  const host::Graph graph = host::parse_graph(text);
  host::SymbolValues values;
  for (const graft_value input : graph.inputs()) {
    for (const graft_extent extent : graph.type(input).shape) {
      for (const graft_extent symbol : graph.extents().symbols_in(extent))
        values[graph.extents().to_text(symbol)] = graph.extents().bounds(symbol).max;
    }
  }
  return compile_graph(host::to_text(host::bind_symbols(graph, values)));
}

// One element in each, since several would turn most results into NaN.
Tensors with_element(Tensors tensors, double number) {
  for (Tensor& tensor : tensors) {
    if (is_float(tensor.dtype) && tensor.size() > 0) tensor.set(tensor.size() / 2, number);
  }
  return tensors;
}

testing::AssertionResult match(const Tensor& actual, const Tensor& expected, Rounding rounding) {
  if (rounding == Rounding::may_differ)
    return is_close(actual, expected, {.of_scale = bit_width(expected.dtype) == 16 ? 4e-3 : 1e-5});
  const testing::AssertionResult is_equal = is_close(actual, expected, kExact);
  for (int64_t i = 0; is_equal && i < expected.size(); ++i) {
    if (expected.at(i) == 0 && std::signbit(actual.at(i)) != std::signbit(expected.at(i)))
      return testing::AssertionFailure() << "the zero at " << i << " has the other sign";
  }
  return is_equal;
}

}  // namespace

std::string run_passes(const std::string& text, const PassList& passes, int opt_level) {
  embed::PassContext context = make_context(shared_session(), {.opt_level = opt_level});
  const embed::Scope scope(context);
  return shared_session().open_memory(text).optimize({}, passes);
}

testing::AssertionResult compute_the_same(const std::string& before, const std::string& after,
                                          Rounding rounding) {
  const embed::Model original = compile_fixed(before);
  const embed::Model rewritten = compile_fixed(after);
  for (const double special : {0.25, -0.0, HUGE_VAL, -HUGE_VAL, double{NAN}}) {
    const Tensors inputs = with_element(random_inputs(original), special);
    const Tensors expected = run_model(original, inputs);
    const Tensors actual = run_model(rewritten, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (testing::AssertionResult same = match(actual.at(i), expected[i], rounding); !same)
        return same << "\nin output " << i << ", with " << special << " among the inputs";
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace graft::test
