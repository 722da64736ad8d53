// The graph's text form. What parses must print as text that parses to the same graph.
#include "fuzz.hpp"
#include "graph/text.hpp"

void fuzz(std::string_view input) {
  using namespace graft::host;
  const std::string printed = to_text(parse_graph(input));
  try {
    require(to_text(parse_graph(printed)) == printed, "the text changed on a second reading");
  } catch (const graft::Error& error) {
    require(false, error.what());
  }
}
