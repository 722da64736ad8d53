#include "loader/plugin.hpp"

#include "graft/runner.h"
#include "graft/search.h"
#include "loader/elf.hpp"
#include "loader/identity.hpp"
#include "loader/library.hpp"
#include "loader/running.hpp"
#include "support/growable.hpp"

namespace graft::host {
namespace {

constexpr std::array<std::string_view, kKindNames.size()> kInterfaceNames{
    GRAFT_IMPORTER_INTERFACE, GRAFT_PASS_INTERFACE,    GRAFT_INSTRUMENT_INTERFACE,
    GRAFT_CODEGEN_INTERFACE,  GRAFT_RUNTIME_INTERFACE, GRAFT_DEVICE_INTERFACE,
    GRAFT_SEARCH_INTERFACE,   GRAFT_RUNNER_INTERFACE,  GRAFT_OP_INTERFACE};

bool is_complete(const graft_importer& table) { return table.recognizes && table.read; }
bool is_complete(const graft_pass& table) { return table.run != nullptr; }
bool is_complete(const graft_op& table) { return table.expand != nullptr; }
bool is_complete(const graft_instrument& /*table*/) { return true; }
bool is_complete(const graft_codegen& table) { return table.claim && table.compile; }
bool is_complete(const graft_runtime& table) { return table.load && table.run; }
bool is_complete(const graft_device& table) {
  return table.open && table.close && table.find_interface && table.allocate && table.release &&
         table.upload && table.download && table.finish;
}
bool is_complete(const graft_search& table) {
  return table.create && table.destroy && table.propose && table.observe;
}
bool is_complete(const graft_runner& table) {
  return table.create && table.destroy && table.submit && table.collect;
}

Manifest read_manifest(std::string_view json) {
  return concerning("its manifest", [&] { return parse_manifest(json); });
}

}  // namespace

Plugin::Plugin(const fs::path& path) : path_(fs::absolute(path).string()) {
  // Only its headers are needed, and loading it would map it too.
  LibraryFacts facts = inspect_library(InputFile(path).content(Access::map).bytes());
  if (!facts.manifest)
    throw invalid_input("the library has no manifest (GRAFT_MANIFEST), so it is no Graft plugin");
  manifest_ = read_manifest(*facts.manifest);
  if (!contains(facts.exports, GRAFT_PLUGIN_ENTRY_SYMBOL))
    throw invalid_input("the library does not export the symbol " GRAFT_PLUGIN_ENTRY_SYMBOL);
  build_id_ = std::move(facts.build_id);
}

Plugin::Plugin(std::string_view manifest, graft_plugin_entry_fn entry)
    : manifest_(read_manifest(manifest)), entry_(entry) {}

graft_plugin_entry_fn Plugin::entry() const {
  const std::lock_guard lock(mutex_);
  if (entry_) return entry_;
  const graft_plugin_entry_fn loaded = load_entry(path_);
  loaded_identity_ = identity_of_code(reinterpret_cast<const void*>(loaded));
  return entry_ = loaded;
}

std::string Plugin::loaded_identity() const {
  entry();
  return loaded_identity_;
}

bool Plugin::is_loaded() const {
  const std::lock_guard lock(mutex_);
  return entry_ != nullptr;
}

bool Plugin::is_bundled() const {
  return fs::path(path_).parent_path() == host_library_path().parent_path() / "graft/plugins";
}

template <class Table>
Table Extension::table() const {
  const RunningPlugin running(*plugin_);
  const std::string_view interface = kInterfaceNames[static_cast<size_t>(*provision_->kind)];
  const auto* given =
      static_cast<const Table*>(plugin_->entry()(borrow(interface), borrow(name())));
  if (!given) {
    throw invalid_input("the manifest lists '", name(),
                        "', but the plugin has no table for it under ", interface);
  }
  const Table table = read_growable(given);
  const std::string subject = concat("the ", interface, " table of '", name(), "'");
  if (given->size == 0) throw invalid_input(subject, " has no size set");
  if (!is_complete(table)) throw invalid_input(subject, " lacks a function that is not optional");
  return table;
}

template graft_importer Extension::table() const;
template graft_pass Extension::table() const;
template graft_instrument Extension::table() const;
template graft_codegen Extension::table() const;
template graft_runtime Extension::table() const;
template graft_device Extension::table() const;
template graft_search Extension::table() const;
template graft_runner Extension::table() const;
template graft_op Extension::table() const;

void Extension::check_table() const {
  switch (*provision_->kind) {
    case Kind::importer: table<graft_importer>(); break;
    case Kind::pass: table<graft_pass>(); break;
    case Kind::instrument: table<graft_instrument>(); break;
    case Kind::codegen: table<graft_codegen>(); break;
    case Kind::runtime: table<graft_runtime>(); break;
    case Kind::device: table<graft_device>(); break;
    case Kind::search: table<graft_search>(); break;
    case Kind::runner: table<graft_runner>(); break;
    case Kind::op: table<graft_op>(); break;
  }
}

void check_tables(const std::shared_ptr<const Plugin>& plugin) {
  for (const Provision& provision : plugin->manifest().provides) {
    if (provision.kind) Extension(plugin, provision).check_table();
  }
}

Error Extension::blame(const Error& error) const {
  if (error.code() == GRAFT_CANCELLED) return error;
  const std::string owner =
      plugin_name() == name() ? "" : concat(" of the plugin '", plugin_name(), "'");
  return {error.code(), concat("the ", provision_->kind_name, " '", name(), "'", owner,
                               " failed: ", error.what())};
}

}  // namespace graft::host
