// Compiles parts under the PassContext that a session's provider options describe.
#pragma once

#include <map>

#include "graft/embed.hpp"
#include "part.hpp"

namespace graft::ort {

class Compiler {
 public:
  // Throws on an option that is unknown or does not fit.
  Compiler(const std::map<std::string, std::string>& options, const OrtLogger* logger);

  // Both throw `unsupported` or `invalid_input` if ONNX Runtime has to keep the part.
  void import(const Part& part);
  embed::Model compile(const Part& part);

  void log(graft_log_level level, std::string_view text) const;

 private:
  void apply(const std::string& key, const std::string& value);
  template <class Use>
  auto with_source(const Part& part, const Use& use);

  Ort::Logger logger_;
  embed::Session session_;
  embed::PassContext context_{session_};
  std::string database_;
};

}  // namespace graft::ort
