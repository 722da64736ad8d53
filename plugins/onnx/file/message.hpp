// A protobuf message with some fields held back from parsing. The generated classes would copy
// every weight; these fields stay where they are in the file.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <climits>
#include <initializer_list>

#include "file/model.hpp"
#include "guards.hpp"

namespace graft::onnx {

class Message {
 public:
  Message(Bytes encoded, std::initializer_list<int> held_back) {
    using Wire = google::protobuf::internal::WireFormatLite;
    require(encoded.size() <= INT_MAX,
            "an ONNX file cannot be larger than 2 GB; save its weights as external data");
    const int size = static_cast<int>(encoded.size());
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(encoded.data()),
                                                  size);
    for (int start = 0; start < size; start = stream.CurrentPosition()) {
      const uint32_t tag = stream.ReadTag();
      const int number = Wire::GetTagFieldNumber(tag);
      if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED &&
          std::ranges::find(held_back, number) != held_back.end()) {
        int length = 0;
        check(stream.ReadVarintSizeAsInt(&length) && stream.Skip(length));
        fields_.emplace_back(number, encoded.subspan(stream.CurrentPosition() - length, length));
      } else {
        check(Wire::SkipField(&stream, tag));
        rest_.emplace_back(encoded.subspan(start, stream.CurrentPosition() - start));
      }
    }
  }

  // Each occurrence of a field that was held back.
  std::vector<Bytes> all(int number) const {
    std::vector<Bytes> found;
    for (const auto& [field, bytes] : fields_) {
      if (field == number) found.push_back(bytes);
    }
    return found;
  }

  std::optional<Bytes> one(int number) const {
    const std::vector<Bytes> found = all(number);
    check(found.size() <= 1);
    return found.empty() ? std::nullopt : std::optional(found[0]);
  }

  std::string text(int number) const { return std::string(as_text(one(number).value_or(Bytes()))); }

  // The fields that were not held back.
  template <class Proto>
  Proto parse() const {
    std::string encoded;
    for (const Bytes bytes : rest_) encoded += as_text(bytes);
    Proto proto;
    check(proto.ParseFromString(encoded));
    return proto;
  }

 private:
  static void check(bool is_sound) { require(is_sound, "the ONNX file is truncated or damaged"); }
  static std::string_view as_text(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  std::vector<std::pair<int, Bytes>> fields_;
  std::vector<Bytes> rest_;
};

}  // namespace graft::onnx
