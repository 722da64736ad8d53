cmake_minimum_required(VERSION 3.25)
project(soft-clip CXX)

find_package(Graft REQUIRED)
graft_add_plugin(soft-clip SOURCES soft_clip.cpp)
