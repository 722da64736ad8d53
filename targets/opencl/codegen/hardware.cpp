#include "opencl/codegen/hardware.hpp"

#include <optional>

#include "graft/cxx/text.hpp"
#include "kernelgen/plan/gpu_knobs.hpp"
#include "opencl/plan.hpp"
#include "opencl/selection.hpp"

namespace graft::opencl {
namespace {

using kernelgen::Style;

// The defaults are for a device that is not at hand.
struct Properties {
  Style style = Style::mobile_gpu;
  int64_t compute_units = 4;
  int64_t float_lanes = 4;
  int64_t largest_group = 128;
  int64_t local_bytes = 16 << 10;
  int64_t image_rows = 2048;
  bool has_f64 = false;
  std::string identity = "no device";
  int64_t memory_bytes = INT64_MAX;
  cl_device_id device = nullptr;
  bool has_sub_groups = false;
};

Style style_of(cl_device_id device) {
  if ((device_info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0)
    return Style::cpu;
  const bool is_discrete =
      device_info<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_FALSE &&
      device_info<cl_device_local_mem_type>(device, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL;
  return is_discrete ? Style::desktop_gpu : Style::mobile_gpu;
}

Properties properties_of(cl_device_id device) {
  const auto size = [&](cl_device_info name) {
    return static_cast<int64_t>(device_info<size_t>(device, name));
  };
  const auto widths = device_info<std::vector<size_t>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  const bool has_images = device_info<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) == CL_TRUE;
  return {style_of(device),
          device_info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS),
          device_info<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT),
          std::min<int64_t>(size(CL_DEVICE_MAX_WORK_GROUP_SIZE), widths.at(0)),
          static_cast<int64_t>(device_info<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE)),
          has_images ? size(CL_DEVICE_IMAGE2D_MAX_HEIGHT) : 0,
          has_extension(device, "cl_khr_fp64"),
          identity(device),
          static_cast<int64_t>(device_info<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
          device,
          has_sub_groups(device)};
}

std::optional<Style> forced_style(const Context& context) {
  const std::string family = context.get_string("opencl.family");
  if (family == "auto") return std::nullopt;
  if (family == "cpu") return Style::cpu;
  if (family == "mobile") return Style::mobile_gpu;
  if (family == "desktop") return Style::desktop_gpu;
  throw Error(GRAFT_INVALID_USAGE, concat("opencl.family is '", family,
                                          "', but has to be auto, cpu, mobile or desktop"));
}

Properties select_properties(const Context& context) {
  const std::optional<Style> style = forced_style(context);
  Properties properties;
  if (context.get_bool("opencl.portable")) {
    if (!style)
      throw Error(GRAFT_INVALID_USAGE,
                  "opencl.portable needs opencl.family: cpu, mobile or desktop");
  } else {
    try {
      properties = properties_of(select_device(context));
    } catch (const Error& error) {
      if (!style || error.code() != GRAFT_DEVICE_ERROR) throw;
    }
  }
  properties.style = style.value_or(properties.style);

  if (const int64_t lanes = context.get_int("opencl.lanes"); lanes != 0) {
    if (lanes != 4 && lanes != 8 && lanes != 16)
      throw Error(GRAFT_INVALID_USAGE,
                  concat("opencl.lanes is ", lanes, ", but has to be 0, 4, 8 or 16"));
    properties.float_lanes = lanes;
  }
  const int64_t limit = context.get_int("opencl.max_work_group");
  if (limit < 1)
    throw Error(GRAFT_INVALID_USAGE,
                concat("opencl.max_work_group is ", limit, ", but has to be 1 or more"));
  properties.largest_group = std::min(properties.largest_group, limit);

  constexpr int64_t kMostComputeUnits = 4096;
  const int64_t units = context.get_int("opencl.compute_units");
  if (units < 0 || units > kMostComputeUnits)
    throw usage_error("opencl.compute_units is ", units, ", but has to be from 0 to ",
                      kMostComputeUnits);
  if (units > 0) properties.compute_units = units;

  const std::string sub_groups = context.get_string("opencl.sub_groups");
  if (sub_groups != "auto" && sub_groups != "on" && sub_groups != "off")
    throw usage_error("opencl.sub_groups is '", sub_groups, "', but has to be auto, on or off");
  if (sub_groups != "auto") properties.has_sub_groups = sub_groups == "on";
  return properties;
}

}  // namespace

Hardware select_hardware(const Context& context) {
  const Properties device = select_properties(context);
  const int64_t buffer_bytes = largest_buffer(context);
  kernelgen::Machine machine{.style = device.style,
                             .has_dear_launches = true,
                             .has_f64 = device.has_f64,
                             .most_lanes = 16,
                             // Every device takes 1024 bytes of parameters, and a tensor has 16.
                             .most_fused_nodes = 20,
                             .stores_halves = context.get_bool("opencl.fp16"),
                             .has_exclusive_stores = true,
                             .largest_buffer = buffer_bytes};
  const bool multiplies_f16 = context.get_bool("opencl.fp16_arithmetic");
  if (multiplies_f16 && !machine.stores_halves)
    throw usage_error("opencl.fp16_arithmetic needs opencl.fp16");
  if (device.style == Style::cpu) {
    machine.vector_bytes = device.float_lanes >= 16 ? 64 : device.float_lanes >= 8 ? 32 : 16;
    machine.vector_registers = device.float_lanes >= 16 ? 32 : 16;
    machine.threads = device.compute_units;
  } else {
    machine.threads = device.compute_units * kernelgen::kThreadsPerComputeUnit;
    machine.most_workers = device.largest_group;
    machine.shared_bytes = device.local_bytes;
    machine.has_sub_groups = device.has_sub_groups;
    machine.multiplies_f16 = multiplies_f16;
    // Even without the instruction, a word of bytes is one load.
    machine.byte_dot = kernelgen::ByteDot::mixed;
    if (device.style == Style::mobile_gpu && context.get_bool("opencl.images"))
      machine.most_image_pixels =
          kImageWidth *
          std::min(device.image_rows, buffer_bytes / Block{Block::Kind::float_image}.row_bytes());
  }
  return {machine,         device.largest_group, device.local_bytes,
          buffer_bytes,    device.memory_bytes,  context.get_bool("fallback"),
          device.identity, device.device};
}

}  // namespace graft::opencl
