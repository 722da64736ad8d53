// One inference as a script: what the host's executor and the cpu runtime do for an artifact.
// bounds.cpp has to count all the memory that it takes.
#pragma once

#include "cpu/export/extents.hpp"
#include "cpu/export/model.hpp"

namespace graft::cpu {

// The bytes that a library holds besides its code, each under a symbol.
class LibraryData {
 public:
  explicit LibraryData(const std::string& library) : prefix_(library + "_graft_") {}

  Word weights(Script& script, std::string_view bytes);
  Word constant(Script& script, std::string_view bytes);
  std::map<std::string, std::string_view> by_symbol() const;

 private:
  std::string prefix_;
  std::map<std::string, std::string_view> weights_;
  std::string constants_;
};

// The side of a run that depends on the library's interface.
struct Caller {
  Word team;       // The address of the driver's.
  Word processor;  // Its index among the model's.
  Word threads;
  Word workspace;
  Word workspace_bytes;
  Words dimensions;

  // Both yield a tensor's address, given its shape and its bytes.
  using Port = std::function<Word(size_t index, const Words& shape, const Word& bytes)>;
  Port input;
  Port output;
  // Follows the calls of `output` for all whose shapes became known together.
  std::function<void()> check_outputs;
  // Ends the run, which has needed so many bytes of workspace up to here.
  std::function<void(const Word& bytes)> lack_workspace;
};

void write_inference(Script& script, const LibraryModel& model, const Caller& caller,
                     LibraryData& data);

}  // namespace graft::cpu
