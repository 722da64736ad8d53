/* Times an exported library beside the artifact of the same model, on the same buffers.
 *
 *   time_library ARTIFACT THREADS DIM... INPUT_FILE...
 *
 * It prints the library's median and the artifact's in milliseconds, and the workspace's bytes.
 * Caches are updated in place on both sides. With NO_START in the environment, the library goes
 * without net_start. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "graft/embed.h"
#include "net.h"

enum { kRounds = 8, kMostRuns = 4000 };

static net_call call;
static graft_model* model;
static graft_tensor inputs[NET_INPUTS];

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s failed\n", what);
  exit(1);
}

static double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return ((double)time.tv_sec * 1e3) + ((double)time.tv_nsec / 1e6);
}

static void* lend(void* self, uint64_t output, const graft_tensor* tensor, uint64_t bytes) {
  (void)self, (void)tensor, (void)bytes;
  return call.outputs[output].data;
}

static void run(int is_library) {
  const graft_run_options options = {.size = sizeof options,
                                     .inputs = inputs,
                                     .input_count = NET_INPUTS,
                                     .allocator = {lend, NULL}};
  require(is_library ? net_run(&call) == NET_OK : graft_model_run(model, &options) == GRAFT_OK,
          "a run");
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void load_artifact(const char* path) {
  graft_session* session = NULL;
  graft_pass_context* context = NULL;
  graft_source* source = NULL;
  require(!graft_session_create(GRAFT_SEARCH_ALL, &session) &&
              !graft_pass_context_create(session, &context) &&
              !graft_pass_context_set_int(context, (graft_str){"threads", 7}, call.threads) &&
              !graft_pass_context_push(context) &&
              !graft_source_open_file(session, (graft_str){path, strlen(path)}, &source) &&
              !graft_source_compile(source, NULL, &model),
          "loading");
}

static void read_input(int index, const char* path) {
  net_input* input = &call.inputs[index];
  void* data = malloc(input->needed + 1);
  FILE* file = fopen(path, "rb");
  require(file && fread(data, 1, input->needed, file) == input->needed && fclose(file) == 0, path);
  input->data = data;
  input->bytes = input->needed;
  graft_port port = {.size = sizeof port};
  require(!graft_model_describe_input(model, index, &port), "describing");
  inputs[index] = (graft_tensor){.data = data,
                                 .memory = GRAFT_MEMORY_HOST,
                                 .rank = port.rank,
                                 .dtype = port.dtype,
                                 .shape = input->shape};
}

int main(int argc, char** argv) {
  require(argc == 3 + NET_DIMS + NET_INPUTS, "counting the arguments");
  call.threads = atoi(argv[2]);
  load_artifact(argv[1]);
  for (int i = 0; i < NET_DIMS; ++i) call.dims[i] = atoll(argv[3 + i]);
  require(net_get_sizes(&call) == NET_OK, "net_get_sizes");
  for (int i = 0; i < NET_INPUTS; ++i) read_input(i, argv[3 + NET_DIMS + i]);
  call.workspace.data = malloc(call.workspace.bytes = call.workspace.needed);
  for (int i = 0; i < NET_OUTPUTS; ++i)
    call.outputs[i].data = malloc(call.outputs[i].bytes = call.outputs[i].needed);
#ifdef NET_STATES
  const int states[NET_STATES][3] = NET_STATE_LIST;
  for (int i = 0; i < NET_STATES; ++i) {
    if (states[i][2] && call.outputs[states[i][0]].needed == call.inputs[states[i][1]].needed)
      call.outputs[states[i][0]].data = inputs[states[i][1]].data;
  }
#endif

  require(getenv("NO_START") || net_start(&call) == NET_OK, "net_start");

  static double times[2][kMostRuns];
  int counts[2] = {0, 0};
  for (int round = 0; round < 2 * kRounds; ++round) {
    const int side = round % 2;
    nanosleep(&(struct timespec){.tv_nsec = 20000000},
              NULL); /* The other's threads come to rest. */
    for (const double end = now_ms() + 30; now_ms() < end;) run(side);
    for (const double end = now_ms() + 120; now_ms() < end && counts[side] < kMostRuns;) {
      const double start = now_ms();
      run(side);
      times[side][counts[side]++] = now_ms() - start;
    }
  }
  for (int side = 1; side >= 0; --side) {
    qsort(times[side], counts[side], sizeof(double), compare);
    printf("%.3f ", times[side][counts[side] / 2]);
  }
  net_stop(&call);
  printf("%zu\n", call.workspace.bytes);
  return 0;
}
