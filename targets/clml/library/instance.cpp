#include "clml/library/instance.hpp"

#include <clblast_c.h>

#include "clml_kernels.hpp"

namespace graft::clml {
namespace {

using opencl::check;
using opencl::device_info;

// A CPU has 16 vector registers for a tile, and gains nothing from work-groups.
constexpr Tiles kCpuTiles{.lanes = 8, .rows = 6, .band = 4, .chunk = 1024, .group = 1};
constexpr Tiles kGpuTiles{.lanes = 4, .rows = 4, .band = 2, .chunk = 4, .group = 64};

// Starting a work-group costs a CPU's driver more than many a task does.
constexpr int64_t kItemsForEachCore = 32;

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

std::string build_options(const Tiles& tiles, cl_device_id device) {
  const auto floats = device_info<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  return concat("-cl-std=CL1.2 -w -DLANES=", tiles.lanes, " -DROWS=", tiles.rows,
                " -DBAND=", tiles.band, " -DCHUNK=", tiles.chunk,
                floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                    ? " -cl-fp32-correctly-rounded-divide-sqrt"
                    : "");
}

// CLBlast passes on OpenCL's codes, and adds its own.
void check_clblast(CLBlastStatusCode status) {
  if (status == CLBlastOpenCLBuildProgramFailure)
    throw Error(GRAFT_BUILD_ERROR, "the driver cannot build CLBlast's matrix product");
  check(status, "CLBlast's matrix product");
}

size_t clblast_scratch_bytes(cl_command_queue queue, size_t rows, size_t depth, size_t columns) {
  // An operand at an offset needs a copy, so the scratch memory is sized for that.
  constexpr size_t kSomeOffset = 1;
  size_t scratch_bytes = 0;
  check_clblast(CLBlastSGemmTempBufferSize(
      CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, rows, columns, depth,
      kSomeOffset, depth, 0, columns, kSomeOffset, columns, &queue, &scratch_bytes));
  return scratch_bytes;
}

}  // namespace

void Argument::pass(cl_kernel kernel, cl_uint& index, const graft_clml_operands& operands) const {
  if (!operand_) {
    check(clSetKernelArg(kernel, index, size_, bytes_.data()), "setting a kernel's argument ",
          index);
    ++index;
    return;
  }
  graft_clml_buffer buffer = operands.output;
  if (operand_ == Operand::first_input) buffer = operands.inputs[0];
  if (operand_ == Operand::second_input) buffer = operands.inputs[1];
  if (operand_ == Operand::scratch) buffer = {operands.scratch};
  opencl::set_argument(kernel, index++, buffer.memory);
  opencl::set_argument(kernel, index++, static_cast<cl_uint>(buffer.offset / sizeof(float)));
}

Instance::Instance(const graft_opencl_queue* queue, const Context& context)
    : queue_(queue),
      tiles_(chooses_for_cpu(context, "clml.tiles", "cpu", "gpu", queue->device) ? kCpuTiles
                                                                                 : kGpuTiles),
      prefers_clblast_(!chooses_for_cpu(context, "clml.dense", "own", "clblast", queue->device)) {
  if (!(device_info<cl_device_fp_config>(queue->device, CL_DEVICE_SINGLE_FP_CONFIG) &
        CL_FP_INF_NAN))
    throw Error(GRAFT_DEVICE_ERROR, "the device has neither infinities nor NaN");
}

// CLBlast's cache of programs would keep the context alive.
Instance::~Instance() {
  if (has_used_clblast_) CLBlastClearCache();
}

Command Instance::launch(const std::string& kernel, int64_t tasks, Arguments arguments,
                         const Context& context) {
  cl_device_id device = queue_.device();
  if (!program_) program_ = queue_.build(kKernelSource, build_options(tiles_, device), context);
  opencl::OwnedKernel& built = kernels_[kernel];
  if (!built) built = opencl::create_kernel(program_.get(), kernel);

  const size_t group =
      std::min<size_t>(tiles_.group, opencl::largest_group_of(built.get(), device));
  const int64_t cores = device_info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  const int64_t batch = tiles_.group == 1 ? divide_up(tasks, cores * kItemsForEachCore) : 1;
  const size_t items = divide_up(divide_up(tasks, batch), static_cast<int64_t>(group)) * group;
  arguments.insert(arguments.begin(), {tasks, batch});
  return [kernel, handle = built.get(), queue = queue_.get(), items, group,
          arguments = std::move(arguments)](const graft_clml_operands& operands) {
    cl_uint index = 0;
    for (const Argument& argument : arguments) argument.pass(handle, index, operands);
    check(clEnqueueNDRangeKernel(queue, handle, 1, nullptr, &items, &group, 0, nullptr, nullptr),
          "launching the kernel ", kernel);
  };
}

bool Instance::prefers_clblast(size_t rows, size_t depth, size_t columns) {
  if (!prefers_clblast_) return false;
  has_used_clblast_ = true;
  return clblast_scratch_bytes(queue_.get(), rows, depth, columns) <= queue_.largest_buffer();
}

void Instance::add_product(ReadyOperator& op, size_t rows, size_t depth, size_t columns,
                           cl_mem weights) {
  has_used_clblast_ = true;
  cl_command_queue queue = queue_.get();
  op.scratch_bytes = clblast_scratch_bytes(queue, rows, depth, columns);
  op.commands.emplace_back([=](const graft_clml_operands& operands) mutable {
    const graft_clml_buffer x = operands.inputs[0];
    const graft_clml_buffer y = operands.output;
    check_clblast(CLBlastSgemmWithTempBuffer(
        CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, rows, columns, depth, 1,
        x.memory, x.offset / sizeof(float), depth, weights, 0, columns, 0, y.memory,
        y.offset / sizeof(float), columns, &queue, nullptr, operands.scratch));
  });
}

}  // namespace graft::clml
