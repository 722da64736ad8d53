#include "files/image.hpp"

#include <spng.h>
#include <turbojpeg.h>

#include <memory>
#include <string>
#include <utility>

#include "files/orientation.hpp"
#include "graft/cxx/error.hpp"

namespace graft::cli {
namespace {

constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kJpegSignature = "\xff\xd8\xff";
constexpr int kUpright = 1;

const unsigned char* as_bytes(std::string_view file) {
  return reinterpret_cast<const unsigned char*>(file.data());
}

Image blank_image(int64_t width, int64_t height) {
  if (width <= 0 || height <= 0) throw invalid_input("it is truncated or holds no picture");
  if (width > kMaxImagePixels / height) {
    throw invalid_input(width, "x", height, " pixels are beyond the limit of ", kMaxImagePixels);
  }
  return {width, height, std::vector<Pixel>(width * height)};
}

Image turn_upright(Image stored, int orientation) {
  if (orientation <= kUpright || orientation > 8) return stored;
  // The eight orientations are the combinations of these three, in terms of the stored picture.
  const bool transposed = orientation >= 5;
  const bool mirrored = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  Image upright = transposed ? blank_image(stored.height, stored.width)
                             : blank_image(stored.width, stored.height);
  upright.white = stored.white;
  for (int64_t row = 0; row < stored.height; ++row) {
    for (int64_t column = 0; column < stored.width; ++column) {
      int64_t x = mirrored ? stored.width - 1 - column : column;
      int64_t y = flipped ? stored.height - 1 - row : row;
      if (transposed) std::swap(x, y);
      upright.pixels[(y * upright.width) + x] = stored.pixels[(row * stored.width) + column];
    }
  }
  return upright;
}

Image decode_png(std::string_view file) {
  const auto check = [](int error) {
    if (error) throw invalid_input("the PNG is truncated or damaged: ", spng_strerror(error));
  };
  const std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> png(spng_ctx_new(0), spng_ctx_free);
  check(spng_set_png_buffer(png.get(), file.data(), file.size()));
  spng_ihdr header{};
  check(spng_get_ihdr(png.get(), &header));
  Image image = blank_image(header.width, header.height);
  check(spng_decode_image(png.get(), image.pixels.data(), image.pixels.size() * sizeof(Pixel),
                          SPNG_FMT_RGBA16, SPNG_DECODE_TRNS));
  if (header.bit_depth == 16) {
    image.white = UINT16_MAX;
  } else {
    for (Pixel& pixel : image.pixels) {
      for (uint16_t& sample : pixel) sample >>= 8;
    }
  }
  return turn_upright(std::move(image), png_orientation(file));
}

Image decode_jpeg(std::string_view file) {
  const std::unique_ptr<void, decltype(&tjDestroy)> jpeg(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Many cameras leave harmless oddities, which are warnings. So is missing data, which is not.
    const std::string_view message = tjGetErrorStr2(jpeg.get());
    const bool harmless = tjGetErrorCode(jpeg.get()) == TJERR_WARNING &&
                          (message.find("extraneous bytes") != std::string_view::npos ||
                           message.starts_with("Invalid SOS") || message.starts_with("Warning"));
    if (!harmless) throw invalid_input("the JPEG is truncated or damaged: ", message);
  };
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int color_space = 0;
  check(tjDecompressHeader3(jpeg.get(), as_bytes(file), file.size(), &width, &height, &subsampling,
                            &color_space));
  Image image = blank_image(width, height);

  const bool is_cmyk = color_space == TJCS_CMYK || color_space == TJCS_YCCK;
  std::vector<uint8_t> samples(image.pixels.size() * 4);
  check(tjDecompress2(jpeg.get(), as_bytes(file), file.size(), samples.data(), width, 0, height,
                      is_cmyk ? TJPF_CMYK : TJPF_RGBA, TJFLAG_LIMITSCANS));
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    // CMYK is stored inverted, so the fourth sample is a brightness. For RGBA it is always 255.
    const auto shade = [&](size_t channel) {
      return scale_sample(samples[(4 * i) + channel], samples[(4 * i) + 3], UINT8_MAX);
    };
    image.pixels[i] = {shade(0), shade(1), shade(2), UINT8_MAX};
  }
  return turn_upright(std::move(image), jpeg_orientation(file));
}

}  // namespace

bool is_image(std::string_view file) {
  return file.starts_with(kPngSignature) || file.starts_with(kJpegSignature);
}

Image decode_image(std::string_view file) {
  return file.starts_with(kPngSignature) ? decode_png(file) : decode_jpeg(file);
}

}  // namespace graft::cli
