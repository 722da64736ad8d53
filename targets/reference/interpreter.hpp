// The runtime: runs a program's steps one after the other, on the calling thread.
#pragma once

#include <variant>
#include <vector>

#include "call.hpp"
#include "graft/runtime.hpp"

namespace graft::reference {

class Interpreter {
 public:
  // Nothing is kept from one run to the next.
  using State = std::monostate;

  Interpreter(const Payload& payload, const Context& context);

  State create_state(const Context& /*context*/) const { return {}; }
  void run(State& state, const Run& run, const Context& context) const;

 private:
  std::vector<Tensor> bind(const Program& program, const Run& run) const;
  void execute(const Program& program, const Step& step, std::vector<Tensor>& tensors,
               const Context& context) const;

  std::span<const std::byte> constants_;
  Program program_;
  std::vector<bool> is_output_;
  std::vector<size_t> last_user_;  // The index of a step.
};

}  // namespace graft::reference
