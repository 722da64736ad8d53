find_package(Boost 1.74 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(file_formats REQUIRED IMPORTED_TARGET libzip spng libturbojpeg libexif zlib)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

add_library(graft_cli_files STATIC
  array.cpp disk.cpp image.cpp image_input.cpp labels.cpp npy.cpp npz.cpp orientation.cpp
  staged_files.cpp tensor_proto.cpp)
target_include_directories(graft_cli_files PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/host)
target_include_directories(graft_cli_files SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(graft_cli_files
  PUBLIC graft_owned_tensor Boost::headers
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::file_formats)
