// ONNX's element types. One that the graph lacks is coded: its elements are numbers of another.
#pragma once

#include <map>
#include <string>

#include "graft/cxx/dtype.hpp"

namespace graft::onnx {

struct ElementType {
  enum class Kind {
    kPlain,
    kSmallInteger,  // Its value, in 8 bits.
    kSmallFloat,    // Its bits, in a u8.
    kPowerOfTwo,    // Its exponent plus 127, in a u8.
    kText,          // Its number in the model's Texts.
    kUnsupported,
  };

  // A small float's format. What follows its largest number is infinity, or else NaN.
  struct Format {
    int fraction_bits = 0;
    int bias = 0;
    int largest = 0;  // These are bits.
    int nan = 0;      // 0 if it has none.
    bool has_infinity = false;
  };

  bool is_coded() const { return kind != Kind::kPlain; }

  std::string_view name;
  DType dtype = DType::u8;
  Kind kind = Kind::kPlain;
  int bits = 8;  // Of a coded element in a file.
  Format format;
};

// Takes a TensorProto.DataType. Refuses one that is not supported.
const ElementType& element_type(int64_t number);
const ElementType& element_type(DType dtype);
const ElementType& text_type();

// Refuses a coded type too.
DType to_dtype(int64_t number);

// Numbers the strings of a model.
class Texts {
 public:
  int64_t number_of(const std::string& text) {
    const auto [entry, is_new] = numbers_.try_emplace(text, std::ssize(all_));
    if (is_new) all_.push_back(text);
    return entry->second;
  }
  const std::vector<std::string>& all() const { return all_; }

 private:
  std::map<std::string, int64_t> numbers_;
  std::vector<std::string> all_;
};

}  // namespace graft::onnx
