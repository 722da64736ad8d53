#include "clml/library/instance.hpp"

#include <clblast_c.h>

namespace graft::clml {
namespace {

using opencl::check;
using opencl::device_info;

// Of a GPU: work-items in a group, and that fill a compute unit.
constexpr size_t kGroupSize = 64;
constexpr int64_t kItemsOfComputeUnit = 512;
// Starting a work-group costs a CPU's driver more than many a task does.
constexpr int64_t kItemsForEachCore = 32;

// By the name of the file.
const std::map<std::string_view, std::string_view>& kernel_sources() {
  static const std::map<std::string_view, std::string_view> kSources{
#include "clml_kernels.inc"
  };
  return kSources;
}

bool is_cpu(cl_device_id device) {
  return device_info<cl_device_type>(device, CL_DEVICE_TYPE) == CL_DEVICE_TYPE_CPU;
}

// Whether a key picks what suits a CPU.
bool chooses_for_cpu(const Context& context, std::string_view key, std::string_view for_cpu,
                     std::string_view for_others, cl_device_id device) {
  const std::string choice = context.get_string(key);
  if (choice == "auto") return is_cpu(device);
  if (choice == for_cpu || choice == for_others) return choice == for_cpu;
  throw Error(GRAFT_INVALID_USAGE,
              concat(key, " is '", choice, "', but has to be auto, ", for_cpu, " or ", for_others));
}

Tiles tiles_for(cl_device_id device, bool suit_cpu) {
  const int64_t units = device_info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  const auto local_floats =
      static_cast<int64_t>(device_info<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) / sizeof(float));
  if (!suit_cpu) return {false, 4, 16, units * kItemsOfComputeUnit, local_floats};
  const bool is_wide = device_info<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT) >= 16;
  return {true, is_wide ? 16 : 8, is_wide ? 32 : 16, units, local_floats};
}

// CLBlast passes on OpenCL's codes, and adds its own.
void check_clblast(CLBlastStatusCode status) {
  if (status == CLBlastOpenCLBuildProgramFailure)
    throw Error(GRAFT_BUILD_ERROR, "the driver cannot build CLBlast's matrix product");
  check(status, "CLBlast's matrix product");
}

}  // namespace

graft_clml_buffer Start::among(const graft_clml_operands& operands) const {
  graft_clml_buffer buffer = operands.output;
  if (in == In::input) buffer = operands.inputs[input];
  if (in == In::scratch) buffer = {operands.scratch};
  buffer.offset += offset * sizeof(float);
  return buffer;
}

void Argument::pass(cl_kernel kernel, cl_uint index) const {
  check(clSetKernelArg(kernel, index, size_, is_local_ ? nullptr : bytes_.data()),
        "setting a kernel's argument ", index);
}

Instance::Instance(const graft_opencl_queue* queue, const Context& context)
    : queue_(queue),
      tiles_(tiles_for(queue->device,
                       chooses_for_cpu(context, "clml.tiles", "cpu", "gpu", queue->device))),
      prefers_clblast_(!chooses_for_cpu(context, "clml.dense", "own", "clblast", queue->device)) {
  if (!(device_info<cl_device_fp_config>(queue->device, CL_DEVICE_SINGLE_FP_CONFIG) &
        CL_FP_INF_NAN))
    throw Error(GRAFT_DEVICE_ERROR, "the device has neither infinities nor NaN");
}

// CLBlast's cache of programs would keep the context alive.
Instance::~Instance() {
  if (has_used_clblast_) CLBlastClearCache();
}

cl_program Instance::program_for(const Kernel& kernel, const Context& context) {
  std::string macros = concat("#define LANES ", tiles_.lanes, "\n#define HALF ", tiles_.lanes / 2);
  for (const auto& [name, number] : kernel.macros)
    macros += concat("\n#define ", name, ' ', number);
  opencl::OwnedProgram& program = programs_[kernel.file + macros];
  if (!program) {
    const auto& sources = kernel_sources();
    program = queue_.build(
        concat(macros, '\n', sources.at("common"),
               kernel.helpers.empty() ? "" : sources.at(kernel.helpers), sources.at(kernel.file)),
        opencl::kernel_build_options(queue_.device()), context);
  }
  return program.get();
}

// Each command has a kernel object of its own, which keeps all arguments but the operands.
Command Instance::launch(const Kernel& kernel, int64_t tasks, Arguments arguments,
                         const Context& context, std::optional<int64_t> most_items) {
  const auto made = std::make_shared<opencl::OwnedKernel>(
      opencl::create_kernel(program_for(kernel, context), kernel.name));
  const size_t group =
      tiles_.suit_cpu
          ? 1
          : std::min(kGroupSize, opencl::largest_group_of(made->get(), queue_.device()));
  const int64_t batch =
      tiles_.suit_cpu ? divide_up(tasks, most_items.value_or(tiles_.threads * kItemsForEachCore))
                      : 1;
  const size_t items = round_up(divide_up(tasks, batch), static_cast<int64_t>(group));

  arguments.insert(arguments.begin(), {tasks, batch});
  std::vector<std::pair<cl_uint, Start>> starts;
  cl_uint next = 0;
  for (const Argument& argument : arguments) {
    if (const std::optional<Start>& start = argument.start()) {
      starts.emplace_back(next, *start);
      next += 2;
    } else {
      argument.pass(made->get(), next++);
    }
  }
  return [name = kernel.name, made, starts, items, group,
          queue = queue_.get()](const graft_clml_operands& operands) {
    for (const auto& [index, start] : starts) {
      const graft_clml_buffer buffer = start.among(operands);
      opencl::set_argument(made->get(), index, buffer.memory);
      opencl::set_argument(made->get(), index + 1,
                           static_cast<cl_int>(buffer.offset / sizeof(float)));
    }
    check(
        clEnqueueNDRangeKernel(queue, made->get(), 1, nullptr, &items, &group, 0, nullptr, nullptr),
        "launching the kernel ", name);
  };
}

bool Instance::add_clblast(ReadyOperator& op, const std::array<size_t, 3>& rows_depth_columns,
                           Matrix x, const std::function<cl_mem()>& prepare, Matrix y, bool adds) {
  if (!prefers_clblast_) return false;
  has_used_clblast_ = true;
  const size_t rows = rows_depth_columns[0];
  const size_t depth = rows_depth_columns[1];
  const size_t columns = rows_depth_columns[2];
  cl_command_queue queue = queue_.get();
  // An operand at an offset needs a copy, so the scratch memory is sized for that.
  constexpr size_t kSomeOffset = 1;
  size_t scratch_bytes = 0;
  check_clblast(CLBlastSGemmTempBufferSize(
      CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, rows, columns, depth,
      kSomeOffset, x.pitch, 0, columns, kSomeOffset, y.pitch, &queue, &scratch_bytes));
  if (scratch_bytes > queue_.largest_buffer()) return false;

  op.scratch_bytes = scratch_bytes;
  cl_mem weights = prepare();
  op.commands.emplace_back([=](const graft_clml_operands& operands) mutable {
    const graft_clml_buffer from = x.start.among(operands);
    const graft_clml_buffer to = y.start.among(operands);
    check_clblast(CLBlastSgemmWithTempBuffer(
        CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, rows, columns, depth, 1,
        from.memory, from.offset / sizeof(float), x.pitch, weights, 0, columns, adds ? 1 : 0,
        to.memory, to.offset / sizeof(float), y.pitch, &queue, nullptr, operands.scratch));
  });
  return true;
}

}  // namespace graft::clml
