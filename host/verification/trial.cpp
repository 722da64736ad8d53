// A request is an artifact and its inputs, and a reply the outputs.
#include "verification/trial.hpp"

#include "artifact/format.hpp"
#include "isolation/worker.hpp"
#include "runtime/executor.hpp"
#include "runtime/tensors.hpp"

namespace graft::host {
namespace {

// A record of the types, and then the elements of each.
void append_tensors(Parts& parts, const HostTensors& tensors) {
  RecordWriter record;
  for (const HostTensor& tensor : tensors) record.add(tensor.type.dtype, tensor.type.shape);
  parts.push_back(record.part());
  for (const HostTensor& tensor : tensors) parts.push_back(tensor.elements);
}

HostTensors read_tensors(const Parts& parts, size_t first) {
  RecordReader record(parts.at(first).bytes());
  HostTensors tensors;
  for (const Constant& elements : std::span(parts).subspan(first + 1)) {
    const Type stated{record.next<DType>(), record.next<Dims>()};
    if (Type::from_c(stated.to_c()).byte_size() != elements.bytes().size())
      throw internal_error("a worker's message is damaged");
    tensors.push_back({stated, elements});
  }
  return tensors;
}

HostTensors run_here(const PassContext& context, const Program& program, const HostTensors& inputs,
                     graft_cancellation cancellation) {
  HostTensors copies = inputs;
  std::vector<graft_tensor> views;
  for (HostTensor& copy : copies) {
    copy.elements = Constant::copy_of(copy.elements.bytes());
    views.push_back(view_of(copy.type, copy.elements));
  }
  HostTensors outputs(program.outputs.size());
  Executor(context, program, thread_count_of(context))
      .run({.inputs = views.data(),
            .input_count = views.size(),
            .allocator = allocator_of(outputs),
            .cancellation = cancellation});
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!std::ranges::equal(copies[i].elements.bytes(), inputs[i].elements.bytes()))
      throw Error(GRAFT_WRONG_ANSWER, concat("it wrote to its input ", i));
  }
  return outputs;
}

}  // namespace

HostTensors run_trial(const Compilation& compilation, const Program& program,
                      const HostTensors& inputs) {
  const PassContext& context = compilation.context;
  const auto is_apart = [&](const Partition& partition) {
    const Extension* runtime = context.registry->find(Kind::runtime, partition.backend);
    return !runtime || is_isolated(context, runtime->plugin());
  };
  if (!compilation.isolates || !std::ranges::all_of(program.partitions, is_apart))
    return run_here(context, program, inputs, compilation.cancellation);

  Parts request{part_of(artifact_bytes(program))};
  append_tensors(request, inputs);
  WorkerProcess worker(context);
  return read_tensors(call_isolated(worker, context, kTrialService, std::move(request),
                                    GRAFT_RUN_TIMEOUT, compilation.cancellation),
                      0);
}

Parts trial_service(const PassContext& context, const Parts& request) {
  Parts reply;
  append_tensors(reply,
                 run_here(context, read_artifact(request.at(0)), read_tensors(request, 1), {}));
  return reply;
}

}  // namespace graft::host
