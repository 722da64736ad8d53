#include "foreign.hpp"

#include <array>

namespace graft::onnx {
namespace {

using namespace std::string_view_literals;

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view meaning;
};

constexpr std::string_view kCheckpoint =
    "it is a PyTorch checkpoint, not an ONNX model; export the model with torch.onnx.export";
constexpr std::string_view kPickle =
    "it is a Python pickle, such as a PyTorch checkpoint, not an ONNX model; export the model with "
    "torch.onnx.export";
constexpr std::string_view kWebPage = "it is a web page, not a model; download the file itself";
constexpr std::string_view kZip = "PK\3\4";

constexpr std::array kMagics{
    Magic{0, "version https://git-lfs.github.com/spec/",
          "it is a Git LFS pointer, not the model itself; fetch that with 'git lfs pull'"},
    Magic{0, kZip, "it is a zip archive, not a model; unpack it, or export the model to ONNX"},
    Magic{0, "\x80\x02", kPickle},
    Magic{0, "\x80\x03", kPickle},
    Magic{0, "\x80\x04", kPickle},
    Magic{0, "\x80\x05", kPickle},
    Magic{4, "\0\0\0\0{"sv,
          "it is a safetensors file, which has weights but no graph; export the model to ONNX"},
    Magic{0, "GGUF", "it is a GGUF file, not an ONNX model"},
    Magic{4, "TFL3", "it is a TensorFlow Lite model; convert it to ONNX"},
    Magic{4, "ORTM", "it is in ONNX Runtime's own .ort format; use the ONNX file"},
    Magic{0, "\x89HDF", "it is an HDF5 file, such as a Keras model; convert it to ONNX"},
    Magic{0, "\x93NUMPY", "it is a NumPy array, not a model"},
    Magic{0, "\x1f\x8b", "it is compressed with gzip; unpack it first"},
    Magic{0, "<!DOCTYPE html", kWebPage},
    Magic{0, "<!doctype html", kWebPage},
    Magic{0, "<html", kWebPage}};

}  // namespace

std::string_view identify_foreign_file(std::span<const std::byte> file) noexcept {
  const std::string_view content(reinterpret_cast<const char*>(file.data()), file.size());
  constexpr size_t kFirstEntryEnd = 512;
  if (content.starts_with(kZip) &&
      content.substr(0, kFirstEntryEnd).find("/data.pkl") != std::string_view::npos)
    return kCheckpoint;
  for (const auto& [offset, bytes, meaning] : kMagics) {
    if (offset < content.size() && content.substr(offset).starts_with(bytes)) return meaning;
  }
  return {};
}

}  // namespace graft::onnx
