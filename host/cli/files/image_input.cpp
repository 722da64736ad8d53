#include "files/image_input.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>

namespace graft::cli {
namespace {

struct Size {
  int64_t width;
  int64_t height;
};

// Interleaved channels, from 0 to `white`.
struct Samples {
  Size size;
  int64_t channels;
  int64_t white;
  std::vector<uint16_t> values;

  Samples(Size size, int64_t channels, int64_t white)
      : size(size), channels(channels), white(white) {
    if (size.width > kMaxImagePixels / size.height) {
      throw invalid_input("resized to ", size.width, "x", size.height,
                          " pixels, it is beyond the limit of ", kMaxImagePixels);
    }
    values.resize(size.width * size.height * channels);
  }

  int64_t at(int64_t y, int64_t x, int64_t channel) const {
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

// The weights of ITU-R BT.601, in 16 fractional bits. They add up to 1, so grey stays as it is.
uint16_t luma(int64_t red, int64_t green, int64_t blue) {
  return static_cast<uint16_t>(((19595 * red) + (38470 * green) + (7471 * blue) + 0x8000) >> 16);
}

Samples to_samples(const Image& image, int64_t channels, bool bgr) {
  Samples samples({image.width, image.height}, channels, image.white);
  uint16_t* next = samples.values.data();
  for (Pixel pixel : image.pixels) {
    // What is transparent has an arbitrary colour, so it is laid on white as a viewer would.
    for (int i = 0; i < 3 && channels < 4 && pixel[3] < image.white; ++i) {
      pixel[i] = scale_sample(pixel[i], pixel[3], image.white) + image.white - pixel[3];
    }
    if (channels == 1) {
      pixel[0] = luma(pixel[0], pixel[1], pixel[2]);
    } else if (bgr) {
      std::swap(pixel[0], pixel[2]);
    }
    next = std::copy_n(pixel.begin(), channels, next);
  }
  return samples;
}

// A triangle, or the Catmull-Rom spline. `distance` is not negative.
double filter_weight(Filter filter, double distance) {
  if (filter == Filter::bilinear) return std::max(0.0, 1 - distance);
  if (distance < 1) return (((1.5 * distance) - 2.5) * distance * distance) + 1;
  return distance < 2 ? -0.5 * (((((distance - 5) * distance) + 8) * distance) - 4) : 0;
}

// People compare with Pillow, and one level of one pixel can reorder a model's classes. So its
// arithmetic is kept: weights of 22 fractional bits, and whole levels after each direction.
constexpr int kWeightBits = 22;

// The samples from `first` on that make up one resized sample.
struct Taps {
  int64_t first;
  std::vector<int64_t> weights;
};

// When shrinking, the filter widens with the scale, which keeps aliasing out.
Taps taps_of(int64_t position, int64_t old_length, int64_t new_length, Filter filter) {
  const double scale = static_cast<double>(old_length) / static_cast<double>(new_length);
  const double spread = std::max(scale, 1.0);
  const double radius = (filter == Filter::bilinear ? 1 : 2) * spread;
  const double centre = (static_cast<double>(position) + 0.5) * scale;
  Taps taps{.first = std::max<int64_t>(0, std::lround(centre - radius))};
  const int64_t end = std::min<int64_t>(old_length, std::lround(centre + radius));

  std::vector<double> weights;
  for (int64_t source = taps.first; source < end; ++source) {
    const double distance = std::abs(static_cast<double>(source) - centre + 0.5);
    weights.push_back(filter_weight(filter, distance * (1 / spread)));
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  taps.weights.reserve(weights.size());
  for (const double weight : weights) {
    taps.weights.push_back(std::lround(std::ldexp(weight / total, kWeightBits)));
  }
  return taps;
}

// Resizes the rows to `width` and transposes, so that doing it twice resizes both ways.
Samples resize_and_transpose(const Samples& from, int64_t width, Filter filter) {
  Samples to({from.size.height, width}, from.channels, from.white);
  uint16_t* next = to.values.data();
  for (int64_t x = 0; x < width; ++x) {
    const auto [first, weights] = taps_of(x, from.size.width, width, filter);
    for (int64_t y = 0; y < from.size.height; ++y) {
      for (int64_t channel = 0; channel < from.channels; ++channel) {
        int64_t sum = 1 << (kWeightBits - 1);
        for (int64_t i = 0; i < std::ssize(weights); ++i) {
          sum += weights[i] * from.at(y, first + i, channel);
        }
        *next++ = static_cast<uint16_t>(std::clamp<int64_t>(sum >> kWeightBits, 0, from.white));
      }
    }
  }
  return to;
}

// Replaces each colour of a picture that has alpha with `change(colour, alpha)`.
template <class Change>
void change_colours(Samples& samples, const Change& change) {
  for (size_t start = 0; samples.channels == 4 && start < samples.values.size(); start += 4) {
    const std::span pixel(&samples.values[start], 4);
    for (uint16_t& colour : pixel.first(3)) colour = change(colour, pixel[3]);
  }
}

// Colours are weighted by their alpha meanwhile, so that what is transparent does not bleed.
Samples resample(Samples samples, Size size, Filter filter) {
  if (size.width == samples.size.width && size.height == samples.size.height) return samples;
  const int64_t white = samples.white;
  change_colours(samples,
                 [&](int64_t colour, int64_t alpha) { return scale_sample(colour, alpha, white); });
  // Pillow 13 starts with the height where that shrinks by far the most.
  if (samples.size.height - size.height >
      std::max<int64_t>(0, 2 * (samples.size.width - size.width))) {
    samples = resize_and_transpose(samples, samples.size.width, filter);
    samples = resize_and_transpose(samples, size.height, filter);
  }
  for (const int64_t length : {size.width, size.height}) {
    samples = resize_and_transpose(samples, length, filter);
  }
  change_colours(samples, [&](int64_t colour, int64_t alpha) {
    return alpha == 0 ? colour : std::min(colour * white / alpha, white);
  });
  return samples;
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

// What an input makes of any picture.
struct Canvas {
  Size frame;
  int64_t channels;
  bool channels_last;
  std::vector<double> mean;
  std::vector<double> deviation;
};

Canvas canvas_of(DType dtype, const Dims& shape, const ImageOptions& options) {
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
  return {channels_last ? Size{axes[1], axes[0]} : Size{axes[2], axes[1]}, channels, channels_last,
          per_channel(options.mean, 0, channels, "--mean"),
          per_channel(options.deviation, 1, channels, "--std")};
}

}  // namespace

void check_takes_picture(DType dtype, const Dims& shape, const ImageOptions& options) {
  canvas_of(dtype, shape, options);
}

Tensor image_to_array(const Image& image, DType dtype, Dims shape, const ImageOptions& options) {
  auto [frame, channels, channels_last, mean, deviation] = canvas_of(dtype, shape, options);
  const Size scaled = scaled_size(image, frame, options);
  if (frame.width < 0) frame.width = scaled.width;
  if (frame.height < 0) frame.height = scaled.height;
  const Samples samples =
      resample(to_samples(image, channels, options.bgr), scaled, options.filter);

  const Dims batch = channels_last ? Dims{1, frame.height, frame.width, channels}
                                   : Dims{1, channels, frame.height, frame.width};
  shape.assign(batch.end() - std::ssize(shape), batch.end());
  Tensor array = checked_zeros(dtype, shape);
  const int64_t top = centred_offset(scaled.height, frame.height);
  const int64_t left = centred_offset(scaled.width, frame.width);
  const int64_t area = frame.height * frame.width;
  for (int64_t cell = 0; cell < area; ++cell) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t level =
          samples.at(top + (cell / frame.width), left + (cell % frame.width), channel);
      const double value = static_cast<double>(level) / image.white;
      array.set(channels_last ? (cell * channels) + channel : (channel * area) + cell,
                dtype == DType::u8 ? std::round(value * UINT8_MAX)
                                   : (value - mean[channel]) / deviation[channel]);
    }
  }
  return array;
}

}  // namespace graft::cli
