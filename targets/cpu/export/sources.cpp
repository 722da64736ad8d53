#include "cpu/export/sources.hpp"

#include <cctype>

#include "cpu/export/template.hpp"
#include "graft/cxx/text.hpp"

namespace graft::cpu {
namespace {

constexpr std::string_view kHeader = R"c(/* The model '${name}', compiled by Graft for ${machine}.
 * Link with lib${name}.so, or with lib${name}.a -lm -pthread. */
#ifndef ${NAME}_GRAFT_MODEL_H
#define ${NAME}_GRAFT_MODEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

${declarations}
/* Whether this processor has the instructions that ${name}_run uses. */
int ${name}_is_supported(void);

#ifdef __cplusplus
}
#endif

#endif
)c";

constexpr std::string_view kFixedDeclarations =
    R"c(/* The number of elements of each tensor. All are dense and row-major. */
${lengths}
#define ${NAME}_WORKSPACE_BYTES(threads) ((size_t)${fixed_bytes} + (size_t)(threads) * ${thread_bytes})
${carries}
#define ${NAME}_OK 0
#define ${NAME}_INDEX_OUT_OF_RANGE 1 /* The inputs led to one. The outputs hold anything. */
#define ${NAME}_BAD_WORKSPACE 2      /* It is too small or NULL, or `threads` is below 1. */
#define ${NAME}_UNSUPPORTED_PROCESSOR 3 /* It lacks instructions that the code uses. */

/* One inference on `threads` threads: the caller's, and others that it starts and joins.
 * Outputs overlap nothing. The workspace may have any alignment and content, and is all the memory
 * that a run writes apart from its outputs, so runs with a workspace each may be concurrent. */
int ${name}_run(${parameters}
    void* workspace, size_t workspace_bytes, int threads);
)c";

constexpr std::string_view kOpenDeclarations =
    R"c(/* The open dimensions: the index of each in `dims`, and its range, with both ends included. */
#define ${NAME}_DIMS ${dimension_count}
${dimensions}
/* The index of each tensor in `inputs` or `outputs`. All are dense and row-major. */
#define ${NAME}_INPUTS ${input_count}
#define ${NAME}_OUTPUTS ${output_count}
${tensors}${carries}
#define ${NAME}_OK 0
#define ${NAME}_INDEX_OUT_OF_RANGE 1 /* The inputs led to one. The outputs hold anything. */
#define ${NAME}_BAD_WORKSPACE 2      /* `threads` is below 1. */
#define ${NAME}_UNSUPPORTED_PROCESSOR 3 /* It lacks instructions that the code uses. */
#define ${NAME}_BAD_SIZE 4    /* A size is outside its range or unfit for the model, or an input is short. */
#define ${NAME}_NO_ROOM 5     /* An output or the workspace has fewer `bytes` than are `needed`. */
#define ${NAME}_BAD_OVERLAP 6 /* A state's output is its input, and cannot be at these sizes. */

/* The caller sets `data` and the `bytes` that it has. The functions set `needed`, also in bytes,
 * and `shape`. */
typedef struct ${name}_input {
  const void* data;
  size_t bytes, needed;
  int64_t shape[${most_axes}];
} ${name}_input;

typedef struct ${name}_output {
  void* data;
  size_t bytes, needed;
  int64_t shape[${most_axes}];
} ${name}_output;

typedef struct ${name}_workspace {
  void* data; /* Of any alignment and content. */
  size_t bytes, needed;
} ${name}_workspace;

/* It has to start as zeros. */
typedef struct ${name}_call {
  int64_t threads; /* The caller's, and others that a run starts and joins. */
  int64_t limit;   /* ${limit} */
  void* kept;      /* The library's. */
  ${name}_workspace workspace;
  int64_t dims[${dimension_slots}];
  ${name}_input inputs[${input_slots}];
  ${name}_output outputs[${output_count}];
} ${name}_call;

/* Sets each `needed` and `shape` from `dims`, `threads` and `limit`. Where a size depends on the
 * data, that is the most that it can be. */
int ${name}_get_sizes(${name}_call* call);

/* The same for all runs whose dimensions are no larger than `dims`, so as to allocate once. */
int ${name}_get_sizes_up_to(${name}_call* call);

/* One inference. It sets each tensor's `shape` and `needed` to what they are in this run.
 * Outputs overlap nothing. A run writes only them, the workspace and `call`, so runs that share
 * none of these may be concurrent. After ${NAME}_NO_ROOM, give each what is `needed` and run again. */
int ${name}_run(${name}_call* call);

/* For a program that runs the model more than once. Until ${name}_stop, the runs of this `call`
 * share one set of `threads`, which sleep in between. The first start in a process also copies the
 * weights to huge pages. Together that saves some tenths of a millisecond in each run. */
int ${name}_start(${name}_call* call);
void ${name}_stop(${name}_call* call);
)c";

constexpr std::string_view kCarries = R"c(
/* The state: {output, input, in_place} for each output that the next run takes as an input. With
 * `in_place` the two may, as an exception, be one memory, as long as they have one shape. */
#define ${NAME}_STATES ${state_count}
#define ${NAME}_STATE_LIST {${states}}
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
  void* memory = malloc(bytes > 0 ? bytes : 1);
  require(memory != NULL, "${name}", "out of memory");
  return memory;
}

static inline void* read_file(const char* path, size_t bytes) {
  void* memory = allocate(bytes);
  FILE* file = fopen(path, "rb");
  require(file != NULL, path, "cannot open it");
  require(fread(memory, 1, bytes, file) == bytes && fgetc(file) == EOF, path, "it has another size");
  fclose(file);
  return memory;
}

static void write_file(const char* path, const void* memory, size_t bytes) {
  FILE* file = fopen(path, "wb");
  require(file && fwrite(memory, 1, bytes, file) == bytes && fclose(file) == 0, path,
          "cannot write it");
}

${main})c";

constexpr std::string_view kFixedMain = R"c(int main(int argc, char** argv) {
  enum { kInputs = ${input_count}, kTensors = ${input_count} + ${output_count} };
  const size_t bytes[kTensors] = {${sizes}};
  void* tensors[kTensors];
  char** paths = argv + 2;

  require(argc == 2 + kTensors && atoi(argv[1]) > 0, "usage", "example THREADS${operands}");
  require(${name}_is_supported(), "${name}", "it was compiled for another processor");
  const int threads = atoi(argv[1]);
  for (int i = 0; i < kTensors; ++i)
    tensors[i] = i < kInputs ? read_file(paths[i], bytes[i]) : allocate(bytes[i]);

  const size_t workspace_bytes = ${NAME}_WORKSPACE_BYTES(threads);
  void* workspace = allocate(workspace_bytes);
  const int code = ${name}_run(${arguments}workspace, workspace_bytes, threads);
  require(code == ${NAME}_OK, "${name}", "an index is out of range");
  free(workspace);

  for (int i = kInputs; i < kTensors; ++i) write_file(paths[i], tensors[i], bytes[i]);
  for (int i = 0; i < kTensors; ++i) free(tensors[i]);
  return 0;
}
)c";

constexpr std::string_view kOpenMain =
    R"c(static void make_room(void** data, size_t* bytes, size_t needed) {
  if (*data && needed <= *bytes) return;
  free(*data);
  *data = allocate(needed);
  *bytes = needed;
}

int main(int argc, char** argv) {
  static ${name}_call call;
  const int ranks[${NAME}_OUTPUTS] = {${ranks}};

  require(argc == 2 + ${NAME}_DIMS + ${NAME}_INPUTS + ${NAME}_OUTPUTS && atoi(argv[1]) > 0, "usage",
          "example THREADS${operands}");
  require(${name}_is_supported(), "${name}", "it was compiled for another processor");
  call.threads = atoi(*++argv);
  for (int i = 0; i < ${NAME}_DIMS; ++i) call.dims[i] = atoll(*++argv);
  require(${name}_get_sizes(&call) == ${NAME}_OK, "${name}", "it does not take these sizes");
  for (int i = 0; i < ${NAME}_INPUTS; ++i) {
    call.inputs[i].bytes = call.inputs[i].needed;
    call.inputs[i].data = read_file(*++argv, call.inputs[i].bytes);
  }

  int code = ${NAME}_NO_ROOM;
  while (code == ${NAME}_NO_ROOM) {
    make_room(&call.workspace.data, &call.workspace.bytes, call.workspace.needed);
    for (int i = 0; i < ${NAME}_OUTPUTS; ++i)
      make_room(&call.outputs[i].data, &call.outputs[i].bytes, call.outputs[i].needed);
    code = ${name}_run(&call);
  }
  require(code == ${NAME}_OK, "${name}", "the inputs lead to an index or a size out of range");

  for (int i = 0; i < ${NAME}_OUTPUTS; ++i) {
    write_file(*++argv, call.outputs[i].data, call.outputs[i].needed);
    printf("%s:", *argv);
    for (int axis = 0; axis < ranks[i]; ++axis) printf(" %lld", (long long)call.outputs[i].shape[axis]);
    printf("\n");
    free(call.outputs[i].data);
  }
  for (int i = 0; i < ${NAME}_INPUTS; ++i) free((void*)call.inputs[i].data);
  free(call.workspace.data);
  return 0;
}
)c";

std::string upper_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(letter));
  return text;
}

// Without what could end a comment, start one, or join two lines.
std::string as_comment(std::string_view original) {
  std::string text(original);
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

// Gives each of the model's names a part of a macro's that no other has.
class MacroNames {
 public:
  std::string operator()(std::string_view name) {
    std::string word;
    for (const char letter : name) {
      const bool is_plain = letter > 0 && std::isalnum(letter) != 0;
      if (is_plain || (!word.empty() && word.back() != '_')) word += is_plain ? letter : '_';
    }
    if (word.ends_with('_')) word.pop_back();
    word = word.empty() ? "UNNAMED" : upper_case(word);
    std::string free = word;
    for (int number = 2; !taken_.insert(free).second; ++number) free = concat(word, '_', number);
    return free;
  }

 private:
  std::set<std::string> taken_;
};

// Such as "'ids': i64[batch, 8]".
std::string describe_port(const LibraryModel& model, const artifact::Port& port) {
  Names axes;
  for (const artifact::Axis& axis : port.axes)
    axes.push_back(axis.name.empty() ? concat(axis.max) : std::string(axis.name));
  std::string shape = concat(axes);
  // A product's star can stay, as it ends no comment between spaces.
  std::string text = as_comment(shape);
  for (size_t at = 0; (at = shape.find(" * ", at)) != std::string::npos;) text[++at] = '*';
  return concat('\'', as_comment(port.name), "': ", model.tensor_of(port).dtype, text);
}

// Calls `visit(is_input, index, port)` for the inputs and then the outputs.
template <class Visit>
void for_each_port(const LibraryModel& model, const Visit& visit) {
  for (size_t i = 0; i < model.inputs.size(); ++i) visit(true, i, model.inputs[i]);
  for (size_t i = 0; i < model.program.outputs.size(); ++i)
    visit(false, i, model.program.outputs[i]);
}

void fill_fixed(const LibraryModel& model, const Interface& interface, Blanks& values) {
  values["fixed_bytes"] = concat(interface.shared_bytes);
  values["thread_bytes"] = concat(interface.thread_bytes);
  for_each_port(model, [&](bool is_input, size_t index, const artifact::Port& port) {
    const artifact::Tensor& tensor = model.tensor_of(port);
    const std::string identifier = concat(is_input ? "input_" : "output_", index);
    const std::string length = upper_case(concat(model.name, '_', identifier, "_length"));
    const std::string type = c_type(tensor.dtype);
    values["lengths"] += concat("#define ", length, ' ', element_count(tensor.shape), " /* ",
                                describe_port(model, port), " */\n");
    values["parameters"] += concat("\n    ", is_input ? "const " : "", type, "* ", identifier, ',');
    values["sizes"] += concat("\n      ", length, " * sizeof(", type, "),");
    values["arguments"] += concat("tensors[", index + (is_input ? 0 : model.inputs.size()), "], ");
    values["operands"] += concat(' ', upper_case(identifier));
  });
}

void fill_open(const LibraryModel& model, const Interface& interface, Blanks& values) {
  const CallLayout layout(model);
  const std::string start = concat("#define ", upper_case(model.name), '_');
  values.insert({{"dimension_count", concat(model.dimensions.size())},
                 {"dimensions", ""},
                 {"dimension_slots", concat(layout.dimension_slots)},
                 {"input_slots", concat(layout.input_slots)},
                 {"most_axes", concat(layout.most_axes)}});
  values["limit"] =
      interface.uses_limit
          ? "Nothing bounds some sizes or loops of this model. The functions for sizes "
            "take them to be no more than this."
          : "Not used, as the dimensions bound all sizes of this model.";
  MacroNames dimension_names;
  for (size_t i = 0; i < model.dimensions.size(); ++i) {
    const artifact::Symbol& symbol = model.program.symbols[model.dimensions[i]];
    const std::string word = dimension_names(symbol.name);
    values["dimensions"] +=
        concat(start, "DIM_", word, ' ', i, " /* '", as_comment(symbol.name), "' */\n", start,
               "MIN_", word, ' ', symbol.min, '\n', start, "MAX_", word, ' ', symbol.max, '\n');
    values["operands"] += concat(' ', word);
  }
  std::array<MacroNames, 2> port_names;
  for_each_port(model, [&](bool is_input, size_t index, const artifact::Port& port) {
    const std::string_view side = is_input ? "INPUT_" : "OUTPUT_";
    values["tensors"] += concat(start, side, port_names[is_input ? 0 : 1](port.name), ' ', index,
                                " /* ", describe_port(model, port), " */\n");
    values["operands"] += concat(' ', side, index);
    if (!is_input) values["ranks"] += concat(index > 0 ? ", " : "", port.axes.size());
  });
}

}  // namespace

void write_sources(const LibraryModel& model, const Interface& interface,
                   std::string_view architecture, PayloadBuilder& files) {
  Names processors;
  for (const LibraryModel::Machine& processor : model.processors)
    processors.push_back(processor.name);
  Names states;
  for (const auto& [output, input, may_tie] : model.carries)
    states.push_back(concat(" \\\n    {", output, ", ", input, ", ", may_tie ? 1 : 0, '}'));
  Blanks values{{"name", model.name},
                {"NAME", upper_case(model.name)},
                {"machine", concat(architecture, " (", join(processors), ')')},
                {"input_count", concat(model.inputs.size())},
                {"output_count", concat(model.program.outputs.size())},
                {"state_count", concat(states.size())},
                {"states", join(states, ",")}};
  (model.is_fixed ? fill_fixed : fill_open)(model, interface, values);
  values["carries"] = states.empty() ? "" : fill_in(kCarries, values);
  values["declarations"] = fill_in(model.is_fixed ? kFixedDeclarations : kOpenDeclarations, values);
  values["main"] = fill_in(model.is_fixed ? kFixedMain : kOpenMain, values);
  files.add_section(model.name + ".h", fill_in(kHeader, values));
  files.add_section(model.name + "_example.c", fill_in(kExample, values));
}

}  // namespace graft::cpu
