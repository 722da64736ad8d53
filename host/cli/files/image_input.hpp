// From a picture to the tensor that a model takes.
#pragma once

#include <optional>
#include <vector>

#include "files/array.hpp"
#include "files/image.hpp"

namespace graft::cli {

enum class Layout { automatic, nchw, nhwc };
enum class Filter { bilinear, bicubic };

struct ImageOptions {
  // The shorter side before the centre is cropped. Without it, the picture just covers the input.
  std::optional<int64_t> resize;
  bool stretch = false;
  bool bgr = false;
  Filter filter = Filter::bilinear;
  Layout layout = Layout::automatic;
  // On a scale of 0 to 1: none, one for all channels, or one for each in the model's order.
  std::vector<double> mean;
  std::vector<double> deviation;
};

// Throws what `image_to_array` would for any picture.
void check_takes_picture(DType dtype, const Dims& shape, const ImageOptions& options);

// Negative extents of `shape` are open, and follow the picture. Floating-point elements are
// `(pixel - mean) / deviation` for pixels from 0 to 1; `u8` elements go from 0 to 255.
Tensor image_to_array(const Image& image, DType dtype, Dims shape, const ImageOptions& options);

}  // namespace graft::cli
