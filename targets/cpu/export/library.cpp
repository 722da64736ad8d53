#include "cpu/export/library.hpp"

#include <cctype>

#include "cpu/export/driver.hpp"

namespace graft::cpu {
namespace {

// Code reaches its data by offsets of 32 bits.
constexpr size_t kMostWeightBytes = size_t{2000} << 20;

constexpr std::string_view kHeader = R"c(/* The model '${name}', compiled by Graft for ${machine}.
 * Link with lib${name}.so, or with lib${name}.a -lm -pthread. */
#ifndef ${NAME}_GRAFT_MODEL_H
#define ${NAME}_GRAFT_MODEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The number of elements of each tensor. All are dense and row-major. */
${lengths}
#define ${NAME}_WORKSPACE_BYTES(threads) ((size_t)${fixed_bytes} + (size_t)(threads) * ${thread_bytes})

#define ${NAME}_OK 0
#define ${NAME}_INDEX_OUT_OF_RANGE 1 /* The inputs led to one. The outputs hold anything. */
#define ${NAME}_BAD_WORKSPACE 2      /* It is too small or NULL, or `threads` is below 1. */
#define ${NAME}_UNSUPPORTED_PROCESSOR 3 /* It lacks instructions that the code uses. */

/* One inference on `threads` threads: the caller's, and others that it starts and joins.
 * Outputs overlap nothing. The workspace may have any alignment and content, and is all the memory
 * that a run writes apart from its outputs, so runs with a workspace each may be concurrent. */
int ${name}_run(${parameters}
    void* workspace, size_t workspace_bytes, int threads);

/* Whether this processor has the instructions that ${name}_run uses. */
int ${name}_is_supported(void);

#ifdef __cplusplus
}
#endif

#endif
)c";

constexpr std::string_view kExample = R"c(/* Runs '${name}' once, on files of raw elements.
 *
 *   cc -O2 ${name}_example.c lib${name}.a -lm -pthread -o example
 *   ./example THREADS${operands} */
#include <stdio.h>
#include <stdlib.h>

#include "${name}.h"

static void require(int condition, const char* subject, const char* message) {
  if (condition) return;
  fprintf(stderr, "%s: %s\n", subject, message);
  exit(1);
}

static void* allocate(size_t bytes) {
  void* memory = malloc(bytes + 1);
  require(memory != NULL, "${name}", "out of memory");
  return memory;
}

int main(int argc, char** argv) {
  enum { kInputs = ${input_count}, kTensors = ${tensor_count} };
  const size_t bytes[kTensors] = {${sizes}};
  void* tensors[kTensors];
  char** paths = argv + 2;

  require(argc == 2 + kTensors && atoi(argv[1]) > 0, "usage", "example THREADS${operands}");
  require(${name}_is_supported(), "${name}", "it was compiled for another processor");
  const int threads = atoi(argv[1]);

  for (int i = 0; i < kTensors; ++i) tensors[i] = allocate(bytes[i]);
  for (int i = 0; i < kInputs; ++i) {
    FILE* file = fopen(paths[i], "rb");
    require(file != NULL, paths[i], "cannot open it");
    require(fread(tensors[i], 1, bytes[i] + 1, file) == bytes[i], paths[i], "it has another size");
    fclose(file);
  }

  const size_t workspace_bytes = ${NAME}_WORKSPACE_BYTES(threads);
  void* workspace = allocate(workspace_bytes);
  const int code = ${name}_run(${arguments}workspace, workspace_bytes, threads);
  require(code == ${NAME}_OK, "${name}", "an index is out of range");
  free(workspace);

  for (int i = kInputs; i < kTensors; ++i) {
    FILE* file = fopen(paths[i], "wb");
    require(file && fwrite(tensors[i], 1, bytes[i], file) == bytes[i] && fclose(file) == 0,
            paths[i], "cannot write it");
  }
  for (int i = 0; i < kTensors; ++i) free(tensors[i]);
  return 0;
}
)c";

struct Parameter {
  std::string identifier;
  std::string name;  // The model's.
  Value value;
  bool is_input;
};

std::vector<Parameter> parameters_of(const Export& model) {
  std::vector<Parameter> all;
  for (const Value input : model.graph.inputs())
    all.push_back({concat("input_", all.size()), input.name(), input, true});
  const std::vector<Value> outputs = model.graph.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    all.push_back(
        {concat("output_", i), std::string(view(model.output_names[i])), outputs[i], false});
  }
  return all;
}

std::string upper_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(letter));
  return text;
}

// Without what could end a comment, start one, or join two lines.
std::string as_comment(std::string text) {
  for (char& letter : text) {
    if (letter < ' ' || letter > '~' || letter == '*' || letter == '?' || letter == '\\')
      letter = '_';
  }
  return text;
}

// 16-bit floats are passed as their bits.
std::string c_type(DType dtype) {
  if (dtype == DType::f32) return "float";
  if (dtype == DType::f64) return "double";
  return concat(is_signed_integer(dtype) ? "int" : "uint", bit_width(dtype), "_t");
}

void write_sources(const Export& model, const Plan& plan, const Processor& processor,
                   PayloadBuilder& files) {
  const std::string name(model.name);
  const std::vector<Parameter> parameters = parameters_of(model);
  const Workspace workspace(plan);
  std::map<std::string_view, std::string> values{
      {"name", name},
      {"NAME", upper_case(name)},
      {"machine", concat(processor.architecture, " (", processor.name, ')')},
      {"fixed_bytes", concat(workspace.fixed_bytes)},
      {"thread_bytes", concat(workspace.thread_bytes)},
      {"input_count", concat(model.graph.inputs().size())},
      {"tensor_count", concat(parameters.size())}};
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto& [identifier, label, value, is_input] = parameters[i];
    const std::string length = upper_case(concat(name, '_', identifier, "_length"));
    const std::string type = c_type(value.dtype());
    values["lengths"] += concat("#define ", length, ' ', value.element_count(), " /* '",
                                as_comment(label), "': ", value.dtype(), value.dims(), " */\n");
    values["parameters"] += concat("\n    ", is_input ? "const " : "", type, "* ", identifier, ',');
    values["sizes"] += concat("\n      ", length, " * sizeof(", type, "),");
    values["arguments"] += concat("tensors[", i, "], ");
    values["operands"] += concat(' ', upper_case(identifier));
  }
  files.add_section(name + ".h", fill_in(kHeader, values));
  files.add_section(name + "_example.c", fill_in(kExample, values));
}

}  // namespace

void write_library(const Export& model, const Plan& plan, std::vector<std::string> kernels,
                   std::span<const std::byte> weights, const Processor& processor,
                   llvmgen::Toolchain& toolchain, PayloadBuilder& files) {
  if (weights.size() > kMostWeightBytes) {
    throw unsupported("the packed weights take ", weights.size() >> 20,
                      " MiB, and a library holds up to ", kMostWeightBytes >> 20);
  }
  std::vector<std::string> objects = std::move(kernels);
  objects.push_back(
      toolchain.compile_module(print_driver(model, plan, processor), llvmgen::Output::object));
  objects.push_back(toolchain.compile_data(weights_symbol(model), weights));

  const std::string library = concat("lib", model.name);
  files.add_section(library + ".a", toolchain.make_archive(objects, model.name));
  files.add_section(library + ".so", toolchain.link_shared_object(objects, library + ".so"));
  write_sources(model, plan, processor, files);
}

}  // namespace graft::cpu
