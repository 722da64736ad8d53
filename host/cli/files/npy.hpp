// NumPy's .npy and .npz files. The parsers throw `invalid_input`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "files/array.hpp"

namespace graft::cli {

bool is_npy(std::string_view file);

// Takes versions 1 to 3, in either byte order and either axis order.
Array parse_npy(std::string_view file);

// What precedes the array's bytes in its file. NumPy has no `bf16`, so convert that first.
std::string npy_header(const Array& array);

// Left unparsed, so that an archive may also hold arrays that are of no use as inputs.
struct NpzEntry {
  std::string name;  // Without ".npy".
  std::string file;
};

bool is_npz(std::string_view file);
std::vector<NpzEntry> unpack_npz(std::string_view file);

}  // namespace graft::cli
