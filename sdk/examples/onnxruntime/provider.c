/* Runs a model of one f32 input and one output on ONNX Runtime, with Graft as its provider.
 *
 * usage: provider LIBGRAFT_ONNXRUNTIME MODEL NUMBER... */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

static void add_graft(OrtEnv* env, OrtSessionOptions* options, const char* library) {
  static const char* const keys[] = {"threads"};
  static const char* const values[] = {"2"};
  const OrtEpDevice* const* devices = NULL;
  size_t count = 0;
  check(ort->RegisterExecutionProviderLibrary(env, "graft", library));
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), "GraftExecutionProvider") == 0)
      check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, keys,
                                                          values, 1));
  }
}

static OrtValue* read_input(OrtSession* session, OrtAllocator* allocator, char** words,
                            size_t count) {
  OrtTypeInfo* type = NULL;
  const OrtTensorTypeAndShapeInfo* tensor = NULL;
  int64_t dims[8];
  size_t rank = 0;
  size_t size = 0;
  OrtValue* input = NULL;
  float* elements = NULL;
  check(ort->SessionGetInputTypeInfo(session, 0, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &tensor));
  check(ort->GetDimensionsCount(tensor, &rank));
  check(ort->GetTensorShapeElementCount(tensor, &size));
  if (rank > 8 || size != count)
    check(ort->CreateStatus(ORT_FAIL, "give a number for each element"));
  check(ort->GetDimensions(tensor, dims, rank));
  ort->ReleaseTypeInfo(type);
  check(ort->CreateTensorAsOrtValue(allocator, dims, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                    &input));
  check(ort->GetTensorMutableData(input, (void**)&elements));
  for (size_t i = 0; i < count; ++i) elements[i] = strtof(words[i], NULL);
  return input;
}

int main(int argc, char** argv) {
  OrtEnv* env = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  OrtAllocator* allocator = NULL;
  char* names[2];
  OrtValue* output = NULL;
  float* elements = NULL;
  size_t bytes = 0;
  ort = OrtGetApiBase()->GetApi(23);
  if (argc < 3 || !ort) return 2;
  /* At this level Graft says which nodes it leaves. */
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_INFO, "example", &env));
  check(ort->CreateSessionOptions(&options));
  add_graft(env, options, argv[1]);
  check(ort->CreateSession(env, argv[2], options, &session));

  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputName(session, 0, allocator, &names[0]));
  check(ort->SessionGetOutputName(session, 0, allocator, &names[1]));
  OrtValue* input = read_input(session, allocator, argv + 3, argc - 3);
  check(ort->Run(session, NULL, (const char**)&names[0], (const OrtValue**)&input, 1,
                 (const char**)&names[1], 1, &output));
  check(ort->GetTensorMutableData(output, (void**)&elements));
  check(ort->GetTensorSizeInBytes(output, &bytes));
  for (size_t i = 0; i < bytes / sizeof(float); ++i) printf("%g\n", elements[i]);

  allocator->Free(allocator, names[0]);
  allocator->Free(allocator, names[1]);
  ort->ReleaseValue(input);
  ort->ReleaseValue(output);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
