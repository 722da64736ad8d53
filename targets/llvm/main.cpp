// graft-llvm: answers the cpu codegen's requests on its standard input, until that is closed.
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

#include "llvm/messages.hpp"
#include "llvm/tools.hpp"

// The linker asks for all of LLVM's targets. CMakeLists.txt puts this in place of most.
extern "C" void graft_no_target() {}

namespace {

using namespace graft::llvmgen;

std::string answer(const std::vector<std::string>& request) {
  const std::string& tool = request.at(0);
  const auto from = [&](size_t first) { return std::span(request).subspan(first); };
  if (tool == "object" || tool == "assembly")
    return tools::compile_module(request.at(1), request.at(2), tool == "assembly");
  if (tool == "data") return tools::compile_data(request.at(1), request.at(2), request.at(3));
  if (tool == "link") return tools::link_shared_object(from(3), request.at(1), request.at(2));
  if (tool == "archive") return tools::make_archive(from(2), request.at(1));
  throw std::invalid_argument("there is no tool " + tool);
}

}  // namespace

int main() {
  while (const auto request = receive_message(STDIN_FILENO)) {
    try {
      send_message(STDIN_FILENO, {"done", answer(*request)});
    } catch (const std::exception& error) {
      send_message(STDIN_FILENO, {"failed", error.what()});
    }
  }
  std::_Exit(EXIT_SUCCESS);  // LLVM's destructors only take time.
}
