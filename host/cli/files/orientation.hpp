// How a picture's metadata says to turn it. Where the standards leave room, this follows Pillow.
#pragma once

#include <string_view>

namespace graft::cli {

// Both give EXIF's number: from the EXIF data, or else from XMP. 1 to 8 have a meaning.
int jpeg_orientation(std::string_view file);
int png_orientation(std::string_view file);

}  // namespace graft::cli
