// The ONNX importer, with the constant evaluation that it asks for but without passes.
#include "fuzz.hpp"
#include "session.hpp"

void fuzz(std::string_view input) try {
  using namespace graft::embed;
  const Source source = session().open_memory(input);
  CompileOptions options;
  for (const InputSpec& spec : source.inputs()) {
    if (spec.has_default) continue;
    graft::Dims shape = spec.dims.value_or(graft::Dims{-1, -1});
    for (int64_t& extent : shape) extent = extent < 0 ? 2 : extent;
    options.shapes.push_back({spec.name, shape});
  }
  source.optimize(options, std::vector<std::string>{}, /*element_limit=*/0);
} catch (const graft::Error& error) {
  // The shapes above are a guess, which a model may have reason to refuse.
  if (error.code() != GRAFT_INVALID_USAGE) throw;
}
