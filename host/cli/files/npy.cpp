#include "files/npy.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <span>

namespace graft::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionBytes = 2;

// NumPy's name for a type without its byte order, such as "f4".
std::string type_code(DType dtype) {
  if (dtype == DType::boolean) return "b1";
  if (is_float(dtype)) return concat('f', byte_width(dtype));
  return concat(is_signed_integer(dtype) ? 'i' : 'u', byte_width(dtype));
}

DType parse_type_code(std::string_view code) {
  for (const auto& [dtype, name] : kDTypeNames) {
    if (dtype != DType::bf16 && type_code(dtype) == code) return dtype;
  }
  if (code.starts_with('O')) throw invalid_input("it holds pickled Python objects, not numbers");
  if (code.starts_with('U') || code.starts_with('S')) {
    throw invalid_input("it holds strings, not numbers");
  }
  if (code.starts_with('c')) throw invalid_input("it holds complex numbers, not real ones");
  throw invalid_input("no model takes its element type, '", code.substr(0, 16), "'");
}

struct Header {
  std::optional<DType> dtype;
  std::optional<Dims> shape;
  std::optional<bool> fortran_order;
  bool big_endian = false;
};

// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    expect("{");
    for_each_item("}", [&] { entry(); });
    if (!header_.dtype || !header_.shape || !header_.fortran_order) {
      throw invalid_input("its header lacks 'descr', 'fortran_order' or 'shape'");
    }
    return header_;
  }

 private:
  void entry() {
    const std::string_view key = quoted();
    expect(":");
    if (key == "descr") {
      element_type();
    } else if (key == "fortran_order") {
      header_.fortran_order = accept("True");
      if (!*header_.fortran_order) expect("False");
    } else if (key == "shape") {
      header_.shape.emplace();
      expect("(");
      for_each_item(")", [&] { header_.shape->push_back(extent()); });
    } else {
      throw damaged("'descr', 'fortran_order' or 'shape'");
    }
  }

  void element_type() {
    if (accept("[")) throw invalid_input("it holds records with named fields, not numbers");
    std::string_view code = quoted();
    header_.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    header_.dtype = parse_type_code(code);
  }

  template <class ReadItem>
  void for_each_item(std::string_view close, const ReadItem& read_item) {
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  int64_t extent() {
    skip_space();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{}) throw damaged("an extent");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 wrote long integers so.
    return value;
  }

  std::string_view quoted() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const size_t length = rest_.find(quote);
    if (length == std::string_view::npos) throw damaged("a closing quote");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw damaged(token);
  }

  static Error damaged(std::string_view expected) {
    return invalid_input("its header is damaged: expected ", expected);
  }

  std::string_view rest_;
  Header header_;
};

std::string_view take(std::string_view& file, size_t length) {
  if (file.size() < length) throw invalid_input("it is truncated inside its header");
  const std::string_view taken = file.substr(0, length);
  file.remove_prefix(length);
  return taken;
}

// Takes what precedes the header.
uint32_t take_header_length(std::string_view& file) {
  if (!is_npy(file)) throw invalid_input("it is not a .npy file");
  take(file, kMagic.size());
  const int version = static_cast<unsigned char>(take(file, kVersionBytes).front());
  if (version < 1 || version > 3) {
    throw invalid_input("it has .npy version ", version, "; versions 1 to 3 are known");
  }
  const std::string_view length_bytes = take(file, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return length;
}

Header take_header(std::string_view& file) {
  const uint32_t length = take_header_length(file);
  return HeaderParser(take(file, length)).parse();
}

// Fills `array` from elements that are stored with the first axis varying fastest.
void copy_from_fortran_order(std::string_view elements, Tensor& array) {
  const int64_t width = byte_width(array.dtype);
  const size_t rank = array.dims.size();
  std::array<int64_t, kMaxFileRank> strides{};
  for (size_t axis = rank; axis-- > 0;) {
    strides[axis] = axis + 1 == rank ? width : strides[axis + 1] * array.dims[axis + 1];
  }

  std::array<int64_t, kMaxFileRank> position{};
  int64_t target = 0;
  for (size_t source = 0; source < elements.size(); source += width) {
    std::memcpy(&array.bytes[target], &elements[source], width);
    for (size_t axis = 0; axis < rank; ++axis) {
      target += strides[axis];
      if (++position[axis] < array.dims[axis]) break;
      target -= strides[axis] * array.dims[axis];
      position[axis] = 0;
    }
  }
}

void swap_byte_order(Tensor& array) {
  const int width = byte_width(array.dtype);
  for (auto element = array.bytes.begin(); element != array.bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
}

}  // namespace

bool is_npy(std::string_view file) { return file.starts_with(kMagic); }

ArrayType peek_npy(const Reader& read) {
  constexpr size_t kMostBytesBefore = kMagic.size() + kVersionBytes + sizeof(uint32_t);
  std::string_view start = read(kMostBytesBefore);
  const uint32_t length = take_header_length(start);
  start = read(kMostBytesBefore + length);
  const Header header = take_header(start);
  checked_byte_count(*header.dtype, *header.shape);
  return {*header.dtype, *header.shape};
}

Tensor parse_npy(std::string_view file) {
  const Header header = take_header(file);
  const auto needed = static_cast<size_t>(checked_byte_count(*header.dtype, *header.shape));
  if (file.size() != needed) {
    throw invalid_input(
        file.size() < needed ? "it is truncated: " : "it holds more than one array: ",
        *header.dtype, *header.shape, " takes ", needed, " bytes, and ", file.size(),
        " follow the header");
  }
  Tensor array = checked_zeros(*header.dtype, *header.shape);
  if (*header.fortran_order) {
    copy_from_fortran_order(file, array);
  } else {
    std::ranges::copy(std::as_bytes(std::span(file)), array.bytes.begin());
  }
  if (header.big_endian) swap_byte_order(array);
  normalize_booleans(array);
  return array;
}

std::string npy_header(const Tensor& array) {
  if (array.dtype == DType::bf16) throw internal_error(".npy cannot hold bf16");
  std::string text = concat("{'descr': '", byte_width(array.dtype) == 1 ? '|' : '<',
                            type_code(array.dtype), "', 'fortran_order': False, 'shape': (");
  for (size_t axis = 0; axis < array.dims.size(); ++axis) {
    text += concat(axis > 0 ? ", " : "", array.dims[axis]);
  }
  text += array.dims.size() == 1 ? ",), }" : "), }";

  // The format has the elements start at a multiple of 64, after a newline.
  const size_t prefix_length = kMagic.size() + kVersionBytes + sizeof(uint16_t);
  text.append(63 - ((prefix_length + text.size()) % 64), ' ') += '\n';
  return concat(kMagic, '\1', '\0', static_cast<char>(text.size() & 0xff),
                static_cast<char>(text.size() >> 8), text);
}

}  // namespace graft::cli
