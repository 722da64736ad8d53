cmake_minimum_required(VERSION 3.25)
project(drop-repeated-relu C)

find_package(Graft REQUIRED)
graft_add_plugin(drop-repeated-relu SOURCES drop_repeated_relu.c)
