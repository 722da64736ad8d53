find_package(nlohmann_json 3.11 REQUIRED)

# What runtimes need, which is neither kernelgen nor LLVM.
add_library(graft_launch INTERFACE)
target_include_directories(graft_launch INTERFACE ..)
target_link_libraries(graft_launch INTERFACE Graft::sdk nlohmann_json::nlohmann_json)

add_library(graft_launch_builder STATIC builder.cpp)
target_link_libraries(graft_launch_builder PUBLIC graft_launch graft_kernelgen)
