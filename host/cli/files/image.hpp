// PNG and JPEG files.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace graft::cli {

inline constexpr int64_t kMaxImagePixels = int64_t{1} << 27;

// Red, green, blue and straight alpha, each from 0 to the picture's `white`.
using Pixel = std::array<uint16_t, 4>;

struct Image {
  int64_t width = 0;
  int64_t height = 0;
  std::vector<Pixel> pixels;   // By rows, from the top.
  uint16_t white = UINT8_MAX;  // 65535 for a PNG of 16 bits.
};

// `sample * part / white`, to the nearest.
inline uint16_t scale_sample(int64_t sample, int64_t part, int64_t white) {
  return static_cast<uint16_t>(((sample * part) + (white / 2)) / white);
}

bool is_image(std::string_view file);

// The picture turned upright, as its EXIF or XMP data says. Throws `invalid_input`.
Image decode_image(std::string_view file);

}  // namespace graft::cli
