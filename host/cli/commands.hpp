// The subcommands. Each reads its flags from the job, and throws if it fails.
#pragma once

namespace graft::cli {

class Job;

void list_plugins(Job& job);
void describe_plugin(Job& job);
void load_plugin(Job& job);
void check_plugin(Job& job);
void create_plugin(Job& job);
void list_targets(Job& job);

void print_optimized(Job& job);
void compile_artifact(Job& job);
void export_library(Job& job);
void run_model(Job& job);
void bench_model(Job& job);
void print_info(Job& job);
void debug_model(Job& job);

void list_tasks(Job& job);
void tune_model(Job& job);
void serve_tuners(Job& job);
void merge_databases(Job& job);
void export_database(Job& job);

}  // namespace graft::cli
