# The fakes, which unit tests and fuzzers use too.
add_library(hf_sim STATIC disk.c file.c folder.c node.c workers.c)
target_link_libraries(hf_sim PUBLIC hf_broker)
