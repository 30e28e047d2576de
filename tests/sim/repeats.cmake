# A seed gives the same trace each time, down to every disk call, and another seed does not.
function(trace seed result)
  execute_process(COMMAND ${SIMULATE} --seed ${seed} --trace ${KIND}
                  OUTPUT_VARIABLE output ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "[^\n]*kept every promise" "" output "${output}")
  string(SHA256 sum "${output}")
  set(${result} ${sum} PARENT_SCOPE)
endfunction()

trace(1 first)
trace(1 again)
trace(2 other)
if(NOT first STREQUAL again)
  message(FATAL_ERROR "seed 1 gave two different traces")
endif()
if(first STREQUAL other)
  message(FATAL_ERROR "seeds 1 and 2 gave the same trace")
endif()
