// The most memory that an inference can need, from the sizes of its inputs alone. It counts what
// inference.cpp takes.
#pragma once

#include "cpu/export/extents.hpp"
#include "cpu/export/model.hpp"

namespace graft::cpu {

struct Room {
  std::vector<Words> inputs;  // Their largest shapes.
  std::vector<Words> outputs;
  // The workspace has the first, and the second once for each thread. For a fixed model both are
  // constants.
  Word shared_bytes;
  Word thread_bytes;
  Word is_valid;  // False if the dimensions are exact, and break a rule of the model.
  bool uses_limit = false;
};

// `limit` stands for each size or number of steps that the dimensions do not bound.
Room bound_memory(Script& script, const LibraryModel& model, const std::vector<Range>& dimensions,
                  const Word& limit);

}  // namespace graft::cpu
