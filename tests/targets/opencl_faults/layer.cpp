#include "layer.hpp"

#define CL_TARGET_OPENCL_VERSION 300
#pragma GCC visibility push(default)
#include <CL/cl_layer.h>
#pragma GCC visibility pop

#include <algorithm>
#include <cstring>
#include <string>
#include <tuple>

namespace graft::test {
namespace {

using Dispatch = cl_icd_dispatch;

DriverWatch watch;
Dispatch driver;
Dispatch layer;

bool fails_now() {
  const int number = watch.calls++;
  return number >= watch.first_failing_call && number <= watch.last_failing_call;
}

void count_wait() {
  ++watch.waits;
  watch.unfinished = 0;
}

template <class... Arguments>
auto last_of(Arguments... arguments) {
  return std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
}

template <auto kFunction, class Object, class... Arguments>
Object create(Arguments... arguments) {
  constexpr bool kIsMemory = std::is_same_v<Object, cl_mem>;
  cl_int refusal = fails_now() ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
  if (kIsMemory && watch.allocations >= watch.allocation_limit)
    refusal = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  if (refusal != CL_SUCCESS) {
    if (cl_int* status = last_of(arguments...)) *status = refusal;
    return nullptr;
  }
  Object object = (driver.*kFunction)(arguments...);
  if (!object) return nullptr;
  ++watch.held;
  ++watch.creations;
  watch.allocations += kIsMemory;
  return object;
}

template <auto kFunction, int kChange, class Object>
cl_int hold(Object object) {
  watch.held += kChange;
  return (driver.*kFunction)(object);
}

template <auto kFunction, class... Arguments>
cl_int enqueue(Arguments... arguments) {
  if (fails_now()) return CL_OUT_OF_RESOURCES;
  const cl_int status = (driver.*kFunction)(arguments...);
  if (status != CL_SUCCESS) return status;
  ++watch.unfinished;
  watch.held += last_of(arguments...) != nullptr;  // Its event.
  return status;
}

template <auto kFunction, auto kCount, class... Arguments>
cl_int transfer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, Arguments... arguments) {
  const cl_int status = enqueue<kFunction>(queue, buffer, blocks, arguments...);
  ++(watch.*kCount);
  if (blocks) count_wait();
  return status;
}

// A device that is lost does no more work, so the driver finishes whatever this reports.
template <auto kFunction, class... Arguments>
cl_int wait(Arguments... arguments) {
  const cl_int status = (driver.*kFunction)(arguments...);
  count_wait();
  return fails_now() ? CL_OUT_OF_RESOURCES : status;
}

template <class... Arguments>
cl_int build(Arguments... arguments) {
  ++watch.builds;
  return fails_now() ? CL_OUT_OF_RESOURCES : driver.clBuildProgram(arguments...);
}

cl_program create_from_source(cl_context context, cl_uint count, const char** texts,
                              const size_t* lengths, cl_int* status) {
  const char* broken = "#error the test broke this program\n";
  const bool breaks = watch.breaks_builds;
  return create<&Dispatch::clCreateProgramWithSource, cl_program>(
      context, breaks ? 1 : count, breaks ? &broken : texts, breaks ? nullptr : lengths, status);
}

cl_int describe_event(cl_event event, cl_event_info name, size_t size, void* value, size_t* used) {
  const cl_int status = driver.clGetEventInfo(event, name, size, value, used);
  if (watch.aborts_commands && name == CL_EVENT_COMMAND_EXECUTION_STATUS && value)
    *static_cast<cl_int*>(value) = CL_OUT_OF_RESOURCES;
  return status;
}

void intercept() {
#define WRAP(function, wrapper, ...) \
  (layer.function = wrapper<&Dispatch::function __VA_OPT__(, ) __VA_ARGS__>)
#define COUNT_REFERENCES(kind)   \
  WRAP(clRetain##kind, hold, 1); \
  WRAP(clRelease##kind, hold, -1)
  WRAP(clCreateContext, create);
  WRAP(clCreateCommandQueue, create);
  WRAP(clCreateBuffer, create);
  WRAP(clCreateSubBuffer, create);
  WRAP(clCreateImage, create);
  WRAP(clCreateProgramWithBinary, create);
  WRAP(clCreateKernel, create);
  COUNT_REFERENCES(Context);
  COUNT_REFERENCES(CommandQueue);
  COUNT_REFERENCES(MemObject);
  COUNT_REFERENCES(Program);
  COUNT_REFERENCES(Kernel);
  COUNT_REFERENCES(Event);
  WRAP(clEnqueueNDRangeKernel, enqueue);
  WRAP(clEnqueueCopyBuffer, enqueue);
  WRAP(clEnqueueCopyBufferRect, enqueue);
  WRAP(clEnqueueFillBuffer, enqueue);
  WRAP(clEnqueueMarkerWithWaitList, enqueue);
  WRAP(clEnqueueWriteBuffer, transfer, &DriverWatch::uploads);
  WRAP(clEnqueueReadBuffer, transfer, &DriverWatch::downloads);
  WRAP(clFinish, wait);
  WRAP(clWaitForEvents, wait);
#undef COUNT_REFERENCES
#undef WRAP
  layer.clCreateProgramWithSource = create_from_source;
  layer.clBuildProgram = build;
  layer.clGetEventInfo = describe_event;
}

}  // namespace

DriverWatch& driver_watch() { return watch; }

}  // namespace graft::test

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void* value, size_t* used) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (name != CL_LAYER_API_VERSION || (value && size < sizeof version)) return CL_INVALID_VALUE;
  if (value) std::memcpy(value, &version, sizeof version);
  if (used) *used = sizeof version;
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* below, cl_uint* own_count,
                   const cl_icd_dispatch** own) {
  using namespace graft::test;
  *own_count = std::min<cl_uint>(count, sizeof driver / sizeof(void*));
  std::memcpy(&driver, below, *own_count * sizeof(void*));
  layer = driver;
  intercept();
  *own = &layer;
  return CL_SUCCESS;
}
