// A partition as the interpreter reads it, and the payload that carries it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graft/cxx/formulas.hpp"

namespace graft::reference {

inline constexpr uint64_t kPayloadVersion = 2;
inline constexpr std::string_view kProgramSection = "program";
inline constexpr std::string_view kConstantsSection = "constants";

// The place of one value. Steps name slots by their index.
struct Slot {
  static constexpr int64_t kNotConstant = -1;

  DType dtype = DType::f32;
  Dims dims;                               // References, as formulas.hpp defines them.
  int64_t constant_offset = kNotConstant;  // Within the constants section.
};

// An attribute. Its kind decides which member is filled.
struct Argument {
  std::string name;
  Dims ints;
  double number = 0;
  std::string text;
  int64_t holds_extents = 0;  // Whether `ints` are references.
};

struct Step {
  std::string op;
  std::string sources;
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  std::vector<Argument> arguments;
};

struct Program {
  std::vector<Slot> slots;
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  std::vector<Step> steps;
  std::vector<Formula> formulas;
};

std::string encode(const Program& program);

// Throws `invalid_input` unless every slot has a sound type and is filled once, before it is read.
Program decode(std::string_view bytes, size_t constants_size);

}  // namespace graft::reference
