// .npy, .npz and .pb files. What is read must survive being written and read again.
#include "files/npy.hpp"
#include "files/tensor_proto.hpp"
#include "fuzz.hpp"

namespace {

using namespace graft;
using namespace graft::cli;

void check_round_trip(const Array& read) {
  require(read.size() == element_count(read.shape), "the shape does not match the elements");
  const Array array = read.dtype == DType::bf16 ? convert(read, DType::f32) : read;
  const Array again = parse_npy(npy_header(array).append(array.bytes.begin(), array.bytes.end()));
  require(type_name(again) == type_name(array) && again.bytes == array.bytes, "it changed");
}

}  // namespace

void fuzz(std::string_view input) {
  if (is_npy(input)) return check_round_trip(parse_npy(input));
  if (!is_npz(input)) return check_round_trip(parse_tensor_proto(input).array);
  for (const NpzEntry& entry : unpack_npz(std::string(input)))
    check_round_trip(parse_npy(entry.read(kAllBytes)));
}
