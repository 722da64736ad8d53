cmake_minimum_required(VERSION 3.25)
project(annealing CXX)

find_package(Graft REQUIRED)
graft_add_plugin(annealing SOURCES annealing.cpp)
