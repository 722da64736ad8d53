#include "files/image_input.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string_view>
#include <utility>

namespace graft::cli {
namespace {

struct Size {
  int64_t width;
  int64_t height;
};

// Interleaved channels, from 0 to 1.
struct Samples {
  Size size;
  int64_t channels;
  std::vector<float> values;

  Samples(Size size, int64_t channels) : size(size), channels(channels) {
    if (size.width > kMaxImagePixels / size.height) {
      throw invalid_input("resized to ", size.width, "x", size.height,
                          " pixels, it is beyond the limit of ", kMaxImagePixels);
    }
    values.resize(size.width * size.height * channels);
  }

  float at(int64_t y, int64_t x, int64_t channel) const {
    return values[(((y * size.width) + x) * channels) + channel];
  }
};

bool is_channel_count(int64_t extent) { return extent == 1 || extent == 3 || extent == 4; }

// `shape` has rank 3: a picture's axes without the batch.
bool has_channels_last(const Dims& shape, Layout layout) {
  if (layout != Layout::automatic) return layout == Layout::nhwc;
  const bool first = is_channel_count(shape.front());
  const bool last = is_channel_count(shape.back());
  if (first != last) return last;
  if (!first && shape.front() >= 0 && shape.back() >= 0) {
    throw invalid_input("a picture needs an input with 1, 3 or 4 channels");
  }
  throw Error(GRAFT_INVALID_USAGE,
              "either of two axes could hold the channels; give --layout nchw or --layout nhwc");
}

Samples to_samples(const Image& image, int64_t channels, bool bgr) {
  Samples samples({image.width, image.height}, channels);
  float* next = samples.values.data();
  for (const Pixel& pixel : image.pixels) {
    std::array<float, 4> rgba{};
    std::ranges::transform(pixel, rgba.begin(), [](float value) { return value / UINT16_MAX; });
    // What is transparent has an arbitrary colour, so it is laid on white as a viewer would.
    for (int i = 0; i < 3 && channels < 4; ++i) rgba[i] = (rgba[i] * rgba[3]) + (1 - rgba[3]);
    if (channels == 1) {
      // The luma of ITU-R BT.601, arranged to leave a grey value exactly as it is.
      rgba[0] = rgba[1] + (0.299F * (rgba[0] - rgba[1])) + (0.114F * (rgba[2] - rgba[1]));
    } else if (bgr) {
      std::swap(rgba[0], rgba[2]);
    }
    next = std::copy_n(rgba.begin(), channels, next);
  }
  return samples;
}

// A triangle, or the Catmull-Rom spline. `distance` is not negative.
double filter_weight(Filter filter, double distance) {
  if (filter == Filter::bilinear) return std::max(0.0, 1 - distance);
  if (distance < 1) return (((1.5 * distance) - 2.5) * distance * distance) + 1;
  return distance < 2 ? -0.5 * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

// Resizes the rows to `width` and transposes, so that doing it twice resizes both ways. When
// shrinking, the filter widens with the scale, which keeps aliasing out. Results are Pillow's.
Samples resize_and_transpose(const Samples& from, int64_t width, Filter filter) {
  Samples to({from.size.height, width}, from.channels);
  const double scale = static_cast<double>(from.size.width) / static_cast<double>(width);
  const double spread = std::max(scale, 1.0);
  const double radius = (filter == Filter::bilinear ? 1 : 2) * spread;
  float* next = to.values.data();
  std::vector<double> weights;
  for (int64_t x = 0; x < width; ++x) {
    const double centre = (static_cast<double>(x) + 0.5) * scale;
    const int64_t first = std::max<int64_t>(0, std::lround(centre - radius));
    const int64_t end = std::min<int64_t>(from.size.width, std::lround(centre + radius));
    weights.clear();
    for (int64_t source = first; source < end; ++source) {
      const double distance = std::abs(static_cast<double>(source) + 0.5 - centre);
      weights.push_back(filter_weight(filter, distance / spread));
    }
    const double total = std::reduce(weights.begin(), weights.end());
    for (int64_t y = 0; y < from.size.height; ++y) {
      for (int64_t channel = 0; channel < from.channels; ++channel) {
        double sum = 0;
        for (int64_t source = first; source < end; ++source) {
          sum += weights[source - first] * from.at(y, source, channel);
        }
        *next++ = static_cast<float>(std::clamp(sum / total, 0.0, 1.0));
      }
    }
  }
  return to;
}

Samples resample(const Samples& samples, Size size, Filter filter) {
  return resize_and_transpose(resize_and_transpose(samples, size.width, filter), size.height,
                              filter);
}

// The smallest size of the picture's proportions that covers `frame`. It rounds down, and crops
// round to even, as torchvision's transforms do, with which most classifiers were evaluated.
Size covering(const Image& image, Size frame) {
  return {std::max(frame.width, image.width * frame.height / image.height),
          std::max(frame.height, image.height * frame.width / image.width)};
}

int64_t centred_offset(int64_t whole, int64_t part) {
  return std::lrint(static_cast<double>(whole - part) / 2);
}

// The size of the whole picture before `frame`, whose sides may be open, is cut from its centre.
Size scaled_size(const Image& image, Size frame, const ImageOptions& options) {
  if (options.resize) {
    const Size size = covering(image, {*options.resize, *options.resize});
    if (size.width < frame.width || size.height < frame.height) {
      throw Error(GRAFT_INVALID_USAGE,
                  concat("--resize ", *options.resize, " makes it ", size.width, "x", size.height,
                         ", which is smaller than the input"));
    }
    return size;
  }
  if (frame.width < 0 && frame.height < 0) return {image.width, image.height};
  if (options.stretch && frame.width > 0 && frame.height > 0) return frame;
  return covering(image, {std::max<int64_t>(frame.width, 1), std::max<int64_t>(frame.height, 1)});
}

std::vector<double> per_channel(const std::vector<double>& given, double otherwise,
                                int64_t channels, std::string_view flag) {
  if (std::ssize(given) == channels) return given;
  if (given.size() > 1) {
    throw Error(GRAFT_INVALID_USAGE, concat(flag, " has ", given.size(), " numbers for ", channels,
                                            channels == 1 ? " channel" : " channels"));
  }
  return std::vector<double>(channels, given.empty() ? otherwise : given.front());
}

// The last three axes of an input, with an axis of one channel added to a matrix.
Dims picture_axes(const Dims& shape, Layout& layout) {
  if (shape.size() < 2 || shape.size() > 4 || std::ranges::count(shape, 0) > 0) {
    throw invalid_input("a picture needs an input of rank 2, 3 or 4 that is not empty");
  }
  if (shape.size() == 4 && shape.front() > 1) {
    throw invalid_input("it is one picture, and the input takes a batch of ", shape.front());
  }
  if (shape.size() > 2) return {shape.end() - 3, shape.end()};
  // A row of features, such as [1, 784], is more likely than a picture that is one pixel high.
  if (shape[0] <= 1 || shape[1] <= 1) throw invalid_input("the input has no height and width");
  layout = Layout::nchw;
  return {1, shape[0], shape[1]};
}

}  // namespace

Array image_to_array(const Image& image, DType dtype, Dims shape, const ImageOptions& options) {
  if (!is_float(dtype) && dtype != DType::u8) {
    throw invalid_input("a picture needs an input of floating-point or u8 elements");
  }
  if (dtype == DType::u8 && !(options.mean.empty() && options.deviation.empty())) {
    throw Error(GRAFT_INVALID_USAGE, "--mean and --std do not apply to an input of u8 pixels");
  }
  Layout layout = options.layout;
  const Dims axes = picture_axes(shape, layout);
  const bool channels_last = has_channels_last(axes, layout);
  int64_t channels = channels_last ? axes[2] : axes[0];
  if (channels < 0) channels = 3;
  if (!is_channel_count(channels)) {
    throw invalid_input("a picture has 1, 3 or 4 channels, and the input takes ", channels);
  }
  const auto mean = per_channel(options.mean, 0, channels, "--mean");
  const auto deviation = per_channel(options.deviation, 1, channels, "--std");

  Size frame = channels_last ? Size{axes[1], axes[0]} : Size{axes[2], axes[1]};
  const Size scaled = scaled_size(image, frame, options);
  if (frame.width < 0) frame.width = scaled.width;
  if (frame.height < 0) frame.height = scaled.height;
  const Samples samples =
      resample(to_samples(image, channels, options.bgr), scaled, options.filter);

  const Dims batch = channels_last ? Dims{1, frame.height, frame.width, channels}
                                   : Dims{1, channels, frame.height, frame.width};
  shape.assign(batch.end() - std::ssize(shape), batch.end());
  Array array = Array::zeros(dtype, std::move(shape));
  const int64_t top = centred_offset(scaled.height, frame.height);
  const int64_t left = centred_offset(scaled.width, frame.width);
  const int64_t area = frame.height * frame.width;
  for (int64_t cell = 0; cell < area; ++cell) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double value =
          samples.at(top + (cell / frame.width), left + (cell % frame.width), channel);
      array.set(channels_last ? (cell * channels) + channel : (channel * area) + cell,
                dtype == DType::u8 ? std::round(value * UINT8_MAX)
                                   : (value - mean[channel]) / deviation[channel]);
    }
  }
  return array;
}

}  // namespace graft::cli
