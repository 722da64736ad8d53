// Records of little-endian 64-bit numbers and of bytes with their length, and hashes of them.
#pragma once

#include <bit>
#include <cstring>
#include <string>

#include "graft/cxx/error.hpp"
#include "support/files.hpp"

namespace graft::host {

static_assert(std::endian::native == std::endian::little);

class RecordWriter {
 public:
  void add_number(uint64_t number) { text_ += as_text(std::as_bytes(std::span(&number, 1))); }
  void add_text(std::string_view text) {
    add_number(text.size());
    text_ += text;
  }
  template <class Range, class Add>
  void add_list(const Range& elements, const Add& add) {
    add_number(elements.size());
    for (const auto& element : elements) add(element);
  }
  template <class Range>
  void add_numbers(const Range& numbers) {
    add_list(numbers, [this](auto number) { add_number(number); });
  }
  template <class Range>
  void add_texts(const Range& texts) {
    add_list(texts, [this](std::string_view text) { add_text(text); });
  }

  Bytes bytes() const { return bytes_of(text_); }

 private:
  std::string text_;
};

// Throws `invalid_input` where the record ends too soon.
class RecordReader {
 public:
  explicit RecordReader(Bytes bytes) : rest_(bytes) {}

  uint64_t number() {
    uint64_t number = 0;
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }
  std::string text() { return std::string(as_text(take(number()))); }

  // Each element takes bytes, so a false count ends with the record and reserves nothing.
  template <class Read>
  auto list(const Read& read) {
    std::vector<decltype(read())> elements;
    for (uint64_t count = number(); count > 0; --count) elements.push_back(read());
    return elements;
  }
  bool is_at_end() const { return rest_.empty(); }

  template <class Number>
  std::vector<Number> numbers() {
    return list([this] { return static_cast<Number>(number()); });
  }

 private:
  Bytes take(uint64_t length) {
    if (length > rest_.size()) throw invalid_input("a record ends too soon");
    const Bytes taken = rest_.first(length);
    rest_ = rest_.subspan(length);
    return taken;
  }

  Bytes rest_;
};

// XXH3 of the pieces, one after the other: 64 bits, and 128 bits in hexadecimal.
uint64_t checksum(std::span<const Bytes> pieces);
std::string digest(Bytes bytes);

std::string to_hex(Bytes bytes);

}  // namespace graft::host
