# The fakes, which unit tests and fuzzers use too.
add_library(hf_sim STATIC codec.c disk.c file.c folder.c node.c workers.c)
target_link_libraries(hf_sim PUBLIC hf_broker)

file(GLOB casts CONFIGURE_DEPENDS plain/*.c life/*.c)
file(GLOB cluster CONFIGURE_DEPENDS cluster/*.c)
add_executable(simulate faults.c history.c main.c payload.c report.c scenario.c world.c ${casts}
                        ${cluster})
target_link_libraries(simulate hf_sim hf_cluster)

# Two halves, so that they can run at once.
foreach(first 1 45)
  add_test(NAME simulate_from_${first}
           COMMAND simulate --seed ${first} --count 44 --require-coverage)
endforeach()

add_test(NAME simulate_cluster COMMAND simulate --cluster --count 50 --require-coverage)
add_test(NAME simulate_cluster_damaged_tail COMMAND simulate --cluster --seed 7722)

foreach(kind journal checkpoint index pack folder hint)
  add_test(NAME simulate_catches_skipped_${kind}_sync
           COMMAND simulate --count 100 --skip-sync ${kind})
  set_tests_properties(simulate_catches_skipped_${kind}_sync
                       PROPERTIES PASS_REGULAR_EXPRESSION "violation: P[1-8]")
endforeach()

add_test(NAME simulate_repeats
         COMMAND ${CMAKE_COMMAND} -DSIMULATE=$<TARGET_FILE:simulate>
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/repeats.cmake)
add_test(NAME simulate_cluster_repeats
         COMMAND ${CMAKE_COMMAND} -DSIMULATE=$<TARGET_FILE:simulate> -DKIND=--cluster
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/repeats.cmake)
