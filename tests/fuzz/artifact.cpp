// Artifacts, up to loading their partitions. The fuzz build of the host ignores checksums. Only
// `reference` is there to load them, since a payload of `cpu` is native code and has to be trusted.
#include "fuzz.hpp"
#include "session.hpp"

void fuzz(std::string_view input) {
  if (!input.starts_with("\x89GRAFT")) return;
  const graft::embed::Source source = session().load_memory(input);
  const graft::embed::Model model = source.compile();
  require(model.inputs().size() == source.inputs().size(), "the two lists of inputs differ");
  model.load();
}
