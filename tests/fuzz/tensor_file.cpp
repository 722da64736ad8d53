// .npy, .npz and .pb files. What is read must survive being written and read again.
#include "files/npy.hpp"
#include "files/tensor_proto.hpp"
#include "fuzz.hpp"

namespace {

using namespace graft;
using namespace graft::cli;

void check_round_trip(const Tensor& read) {
  require(read.size() == element_count(read.dims), "the shape does not match the elements");
  const Tensor array = read.dtype == DType::bf16 ? convert(read, DType::f32) : read;
  const Tensor again = parse_npy(npy_header(array).append(array.chars()));
  require(again.type_text() == array.type_text() && again.bytes == array.bytes, "it changed");
}

}  // namespace

void fuzz(std::string_view input) {
  if (is_npy(input)) return check_round_trip(parse_npy(input));
  if (!is_npz(input)) return check_round_trip(parse_tensor_proto(input).array);
  for (const NpzEntry& entry : unpack_npz(std::string(input)))
    check_round_trip(parse_npy(entry.read(kAllBytes)));
}
