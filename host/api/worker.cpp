// What a worker process does for its parent.
#include "isolation/worker.hpp"
#include "isolation/codegen.hpp"
#include "isolation/pass.hpp"
#include "tuning/builders.hpp"
#include "tuning/job.hpp"
#include "verification/trial.hpp"

using namespace graft::host;

// For worker/main.c alone.
GRAFT_API void graft_private_serve_parent() {
  serve_parent({{kBuildService, build_service()},
                {kMeasureService, measure_job},
                {kLoadService, load_service},
                {kPassService, pass_service},
                {kCodegenService, codegen_service()},
                {kTrialService, trial_service}});
}
