#include "loader/library.hpp"

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <mutex>
#include <vector>

#include "graft/cxx/error.hpp"

namespace graft::host {
namespace {

namespace dll = boost::dll;

fs::path find_host_library() {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(dll::this_line_location(ignored), ignored), ignored);
}

// The loader may know the library by a relative path, so ask before the working folder can change.
const fs::path kHostLibrary = find_host_library();

}  // namespace

graft_plugin_entry_fn load_entry(const fs::path& path) {
  // Never destroyed, since that would unload the libraries.
  static auto& libraries = *new std::vector<dll::shared_library>;
  static std::mutex mutex;
  try {
    // Only the throwing constructor keeps the loader's own message.
    dll::shared_library library(fs::absolute(path),
                                dll::load_mode::rtld_now | dll::load_mode::rtld_local);
    const std::lock_guard lock(mutex);
    return &libraries.emplace_back(std::move(library))
                .get<std::remove_pointer_t<graft_plugin_entry_fn>>(GRAFT_PLUGIN_ENTRY_SYMBOL);
  } catch (const std::system_error& error) {
    // "boost::dll::... failed (dlerror system message: CAUSE): an errno that means nothing"
    std::string_view cause = error.what();
    constexpr std::string_view kStart = "(dlerror system message: ";
    if (const size_t start = cause.find(kStart); start != std::string_view::npos)
      cause = cause.substr(0, cause.rfind(')')).substr(start + kStart.size());
    throw invalid_input("cannot load the library: ", cause);
  }
}

const fs::path& host_library_path() { return kHostLibrary; }

}  // namespace graft::host
