#include "files/orientation.hpp"

#include <libexif/exif-data.h>
#include <zlib.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <cctype>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace graft::cli {
namespace {

constexpr std::string_view kExifSignature("Exif\0\0", 6);

size_t big_endian(std::string_view bytes) {
  size_t number = 0;
  for (const unsigned char byte : bytes) number = (number << 8) | byte;
  return number;
}

std::string_view skip(std::string_view bytes, size_t count) {
  return bytes.substr(std::min(count, bytes.size()));
}

std::string_view skip_past(std::string_view bytes, char separator, int times = 1) {
  for (; times > 0; --times) {
    const size_t at = bytes.find(separator);
    bytes = at == std::string_view::npos ? "" : bytes.substr(at + 1);
  }
  return bytes;
}

// Nothing if there is no such entry, and 0 if it is no whole number.
std::optional<int> exif_orientation(std::string_view tiff) {
  while (tiff.starts_with(kExifSignature)) tiff.remove_prefix(kExifSignature.size());
  const std::string data = std::string(kExifSignature).append(tiff);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(exif_data_new(),
                                                                   exif_data_unref);
  if (!exif) throw std::bad_alloc();
  exif_data_unset_option(exif.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(exif.get(), reinterpret_cast<const unsigned char*>(data.data()), data.size());
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || entry->size == 0) return std::nullopt;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  switch (entry->format) {
    case EXIF_FORMAT_SBYTE: return entry->data[0];
    case EXIF_FORMAT_SHORT:
    case EXIF_FORMAT_SSHORT: return exif_get_short(entry->data, order);
    case EXIF_FORMAT_LONG:
    case EXIF_FORMAT_SLONG: return exif_get_slong(entry->data, order);
    case EXIF_FORMAT_RATIONAL:
    case EXIF_FORMAT_SRATIONAL: {
      const auto [above, below] = exif_get_rational(entry->data, order);
      return below != 0 && above % below == 0 ? static_cast<int>(above / below) : 0;
    }
    default: return 0;
  }
}

// The property is an attribute, or an element.
int xmp_orientation(std::string_view xmp) {
  constexpr std::string_view kProperty = "tiff:Orientation";
  for (size_t at = 0; (at = xmp.find(kProperty, at)) != std::string_view::npos;) {
    at += kProperty.size();
    for (const std::string_view opening : {"=\"", ">"}) {
      const std::string_view value = skip(xmp, at + opening.size());
      if (xmp.substr(at).starts_with(opening) && value.find_first_of("0123456789") == 0)
        return value.front() - '0';
    }
  }
  return 1;
}

// Empty if it is damaged, or longer than Pillow allows.
std::string inflate_text(std::string_view packed) {
  std::string text(1 << 20, '\0');
  uLongf length = text.size();
  const int status = uncompress(reinterpret_cast<Bytef*>(text.data()), &length,
                                reinterpret_cast<const Bytef*>(packed.data()), packed.size());
  return text.substr(0, status == Z_OK ? length : 0);
}

// `data` is what follows the keyword.
std::string text_of_chunk(std::string_view type, std::string_view data) {
  if (type == "tEXt") return std::string(data);
  if (type == "zTXt") return inflate_text(skip(data, 1));
  const std::string_view text = skip_past(skip(data, 2), '\0', 2);
  return data.starts_with('\0') ? std::string(text) : inflate_text(text);
}

// ImageMagick's form: three lines of preamble, and lines of hexadecimal digits.
std::string bytes_of_profile(std::string_view profile) try {
  std::string digits(skip_past(profile, '\n', 3));
  std::erase_if(digits, [](unsigned char letter) { return std::isspace(letter); });
  return boost::algorithm::unhex(digits);
} catch (const boost::algorithm::hex_decode_error&) {
  return "";
}

}  // namespace

int jpeg_orientation(std::string_view file) {
  constexpr std::string_view kXmpSignature("http://ns.adobe.com/xap/1.0/\0", 29);
  constexpr uint8_t kStartOfScan = 0xda;
  constexpr uint8_t kApp1 = 0xe1;
  std::string exif;
  std::string_view xmp;
  while (!(file = skip_past(file, '\xff')).empty()) {
    const auto marker = static_cast<uint8_t>(file.front());
    if (marker == kStartOfScan) break;
    // Padding, and the markers that have no segment.
    if (marker == 0xff || marker <= 1 || (marker >= 0xd0 && marker <= 0xd9)) continue;
    const size_t length = big_endian(file.substr(1, 2));
    const std::string_view segment = skip(file.substr(1, length), 2);
    file = skip(file, 1 + length);
    if (marker != kApp1) continue;
    if (segment.starts_with(kExifSignature)) exif += segment.substr(kExifSignature.size());
    if (segment.starts_with(kXmpSignature)) xmp = segment;
  }
  return exif_orientation(exif).value_or(xmp_orientation(xmp));
}

// libspng passes over metadata that is repeated or out of place, which Pillow takes.
int png_orientation(std::string_view file) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFrameBytes = 12;  // A chunk's length, type and checksum.
  std::map<std::string_view, std::pair<std::string_view, std::string_view>> texts;  // By keyword.
  for (file = skip(file, kSignatureBytes); file.size() >= kFrameBytes;) {
    const std::string_view type = file.substr(4, 4);
    const std::string_view data = file.substr(8, big_endian(file.substr(0, 4)));
    file = skip(file, kFrameBytes + data.size());
    if (type == "IEND") break;
    if (type == "eXIf") texts["exif"] = {"tEXt", data};
    if (type == "tEXt" || type == "zTXt" || type == "iTXt")
      texts[data.substr(0, data.find('\0'))] = {type, skip_past(data, '\0')};
  }
  const auto text = [&](std::string_view keyword) {
    const auto found = texts.find(keyword);
    return found == texts.end() ? "" : text_of_chunk(found->second.first, found->second.second);
  };
  const std::string exif =
      texts.contains("exif") ? text("exif") : bytes_of_profile(text("Raw profile type exif"));
  return exif_orientation(exif).value_or(xmp_orientation(text("XML:com.adobe.xmp")));
}

}  // namespace graft::cli
