// A node's input as a matrix of samples.
#pragma once

#include "support/term.hpp"

namespace graft::ml {

using terms::require;
using terms::Term;

// A node's input as [samples, features]. A vector is one sample.
inline Term samples_of(Graph& graph, Value x) {
  require(x.rank() == 1 || x.rank() == 2, "the input has the shape ", x.shape(),
          ", and needs rank 1 or 2");
  return x.rank() == 1 ? Term(graph, x).reshaped({1, x.extent(0)}) : Term(graph, x);
}

// The same in f32, with that many features.
inline Term samples_of(Graph& graph, Value x, Extent features) {
  const Term samples = samples_of(graph, x).as(DType::f32);
  const Extent own = samples.extent(1);
  require(own == features || !own.is_number(), "the input has ", own, " features, and needs ",
          features);
  return samples.reshaped({samples.extent(0), features});
}

}  // namespace graft::ml
