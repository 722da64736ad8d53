/* A layer for the ICD loader that makes the device small, as these variables say:
 *
 *   SMALL_DEVICE_BUFFER        the bytes of the largest buffer or image
 *   SMALL_DEVICE_MEMORY        the bytes of all memory
 *   SMALL_DEVICE_KERNEL_GROUP  the largest work-group of any kernel, below the device's own */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdlib.h>
#include <string.h>

static cl_icd_dispatch driver;
static cl_icd_dispatch layer;

static size_t limited(size_t value, const char* variable) {
  const char* text = getenv(variable);
  const size_t limit = text ? strtoull(text, NULL, 10) : value;
  return limit < value ? limit : value;
}

static cl_int describe_device(cl_device_id device, cl_device_info name, size_t size, void* value,
                              size_t* used) {
  const cl_int status = driver.clGetDeviceInfo(device, name, size, value, used);
  cl_ulong* bytes = value;
  if (bytes && name == CL_DEVICE_MAX_MEM_ALLOC_SIZE)
    *bytes = limited(*bytes, "SMALL_DEVICE_BUFFER");
  if (bytes && name == CL_DEVICE_GLOBAL_MEM_SIZE) *bytes = limited(*bytes, "SMALL_DEVICE_MEMORY");
  return status;
}

static cl_int describe_kernel(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                              size_t size, void* value, size_t* used) {
  const cl_int status = driver.clGetKernelWorkGroupInfo(kernel, device, name, size, value, used);
  size_t* items = value;
  if (items && name == CL_KERNEL_WORK_GROUP_SIZE)
    *items = limited(*items, "SMALL_DEVICE_KERNEL_GROUP");
  return status;
}

static int refuses(size_t bytes, cl_int* status) {
  if (limited(bytes, "SMALL_DEVICE_BUFFER") == bytes) return 0;
  if (status) *status = CL_INVALID_BUFFER_SIZE;
  return 1;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void* content,
                            cl_int* status) {
  if (refuses(bytes, status)) return NULL;
  return driver.clCreateBuffer(context, flags, bytes, content, status);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                           const cl_image_desc* shape, void* content, cl_int* status) {
  const size_t pixel = format->image_channel_data_type == CL_HALF_FLOAT ? 8 : 16;
  if (refuses(shape->image_width * shape->image_height * pixel, status)) return NULL;
  return driver.clCreateImage(context, flags, format, shape, content, status);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void* value, size_t* used) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (name != CL_LAYER_API_VERSION || (value && size < sizeof version)) return CL_INVALID_VALUE;
  if (value) memcpy(value, &version, sizeof version);
  if (used) *used = sizeof version;
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* below, cl_uint* own_count,
                   const cl_icd_dispatch** own) {
  const cl_uint known = sizeof driver / sizeof(void*);
  *own_count = count < known ? count : known;
  memcpy(&driver, below, *own_count * sizeof(void*));
  layer = driver;
  layer.clGetDeviceInfo = describe_device;
  layer.clGetKernelWorkGroupInfo = describe_kernel;
  layer.clCreateBuffer = create_buffer;
  layer.clCreateImage = create_image;
  *own = &layer;
  return CL_SUCCESS;
}
