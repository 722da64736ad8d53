add_library(graft_test_support STATIC compare.cpp run.cpp system.cpp)
target_include_directories(graft_test_support PUBLIC ..)
target_link_libraries(graft_test_support PUBLIC Graft::sdk graft graft_samples GTest::gtest)

graft_add_test(support_test SOURCES support_test.cpp LIBRARIES graft_test_support)
