// Reads an i32 operand of a product as narrow integers less a zero point.
#pragma once

#include "graft/cxx/graph.hpp"

namespace graft::passes {

struct Centred {
  Value values;  // Bytes, or a constant that fits i16.
  Value zero;    // i32 within the range of `values`, to which it broadcasts. False for 0.
};

bool is_centred(Value x);
// Of such a value. It may add views.
Centred split_centred(Graph& graph, Value x);

}  // namespace graft::passes
