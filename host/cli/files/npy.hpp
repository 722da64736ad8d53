// NumPy's .npy and .npz files. The parsers throw `invalid_input`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "files/array.hpp"
#include "files/disk.hpp"

namespace graft::cli {

bool is_npy(std::string_view file);

// Takes versions 1 to 3, in either byte order and either axis order.
Tensor parse_npy(std::string_view file);

// Reads only the header.
ArrayType peek_npy(const Reader& read);

// What precedes the array's bytes in its file. NumPy has no `bf16`, so convert that first.
std::string npy_header(const Tensor& array);

// Left packed, so that an archive may also hold arrays that are of no use as inputs.
struct NpzEntry {
  std::string name;  // Without ".npy".
  Reader read;
};

bool is_npz(std::string_view file);
// Of an archive in memory, and of one in a regular file.
std::vector<NpzEntry> unpack_npz(std::string file);
std::vector<NpzEntry> open_npz(const std::filesystem::path& path);

}  // namespace graft::cli
