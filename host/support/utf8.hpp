// The one way in which a file's bytes become text. The command uses it too.
#pragma once

#include <boost/locale/encoding_utf.hpp>
#include <string>
#include <string_view>

#include "graft/cxx/error.hpp"

namespace graft::host {

inline constexpr std::string_view kNotUtf8 =
    "it is not UTF-8; PowerShell writes UTF-16 by default. Save it as UTF-8";

// Throws `invalid_input`. A byte order mark stays, for the parser to pass over.
inline std::string decode_utf8(std::string_view bytes) try {
  return boost::locale::conv::utf_to_utf<char>(bytes.data(), bytes.data() + bytes.size(),
                                               boost::locale::conv::stop);
} catch (const boost::locale::conv::conversion_error&) {
  throw invalid_input(kNotUtf8);
}

}  // namespace graft::host
