#include "cpu/export/library.hpp"

#include "cpu/export/driver.hpp"
#include "cpu/export/sources.hpp"
#include "graft/cxx/text.hpp"

namespace graft::cpu {
namespace {

// Code reaches its data by offsets of 32 bits.
constexpr size_t kMostWeightBytes = size_t{2000} << 20;

std::vector<std::string> objects_of_kernels(const artifact::Program& model) {
  std::vector<std::string> objects;
  std::set<const char*> seen;  // Partitions share them.
  artifact::for_each_program(model, [&](const artifact::Program& program) {
    for (const artifact::Partition& partition : program.partitions) {
      for (const auto& [name, bytes] : partition.sections) {
        if (name.starts_with("object ") && seen.insert(bytes.data()).second)
          objects.emplace_back(bytes);
      }
    }
  });
  return objects;
}

}  // namespace

// The host checks the name that it sets, but anyone can set a key.
std::string library_name(const Context& context) {
  std::string name = context.get_string("export.name");
  if (!name.empty() && (!is_plain_name(name) || name.find_first_of("-.") != std::string::npos))
    throw usage_error("export.name is '", name, "', which cannot start a symbol");
  return name;
}

void write_library(std::string_view artifact, const std::string& triple,
                   llvmgen::Toolchain& toolchain, PayloadBuilder& files, const Context& context) {
  const std::string name = library_name(context);
  const LibraryModel model(name, artifact);
  for (const artifact::Port& input : model.program.inputs) {
    if (!input.is_bound) continue;
    context.log(GRAFT_LOG_NOTICE, "the input '", input.name,
                "' decides a shape, so the library has its value built in");
  }
  LibraryData data(name);
  const Interface interface = write_entries(model, data);
  size_t weight_bytes = 0;
  for (const auto& [symbol, bytes] : data.by_symbol()) weight_bytes += bytes.size();
  if (weight_bytes > kMostWeightBytes) {
    throw unsupported("the packed weights take ", weight_bytes >> 20,
                      " MiB, and a library holds up to ", kMostWeightBytes >> 20);
  }

  std::vector<std::string> objects = objects_of_kernels(model.program);
  objects.push_back(toolchain.compile_module(print_driver(model, interface, data, triple),
                                             llvmgen::Output::object));
  for (const auto& [symbol, bytes] : data.by_symbol())
    objects.push_back(toolchain.compile_data(symbol, std::as_bytes(std::span(bytes))));

  const std::string library = "lib" + name;
  files.add_section(library + ".a", toolchain.make_archive(objects, name));
  files.add_section(library + ".so", toolchain.link_shared_object(objects, library + ".so"));
  write_sources(model, interface, triple.substr(0, triple.find('-')), files);
}

}  // namespace graft::cpu
