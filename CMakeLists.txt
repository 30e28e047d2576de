cmake_minimum_required(VERSION 3.25)
project(holdfast VERSION 0.1.0 LANGUAGES C)

option(HOLDFAST_TESTS "Build the unit tests and the simulator" OFF)
option(HOLDFAST_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(HOLDFAST_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(HOLDFAST_WERROR "Fail on compiler warnings" ON)

set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE HOLDFAST_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes
                    -Wformat=2 -Wvla -fstack-protector-strong)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${HOLDFAST_WERROR})
add_link_options(LINKER:-z,relro,-z,now)
include_directories(src)

# A message's path crosses every layer, so the optimised build inlines across them.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT HOLDFAST_SANITIZE AND NOT HOLDFAST_FUZZ)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
endif()

if(HOLDFAST_SANITIZE OR HOLDFAST_FUZZ)
  add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(HOLDFAST_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(MHD REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)

# libraft's structs are public and its bugs are guarded one by one, so only this version will do.
# scripts/lib/common.sh unpacks it under build/ where the system has no such package.
set(raft_version 0.22.1)
set(raft_unpacked ${PROJECT_SOURCE_DIR}/build/libraft/usr)
find_path(raft_headers raft.h HINTS ${raft_unpacked}/include NO_CACHE)
if(NOT raft_headers)
  message(FATAL_ERROR "libraft ${raft_version} is missing; scripts/build fetches it")
endif()
file(STRINGS ${raft_headers}/raft.h raft_found REGEX "^#define RAFT_VERSION_(MAJOR|MINOR|RELEASE) ")
list(TRANSFORM raft_found REPLACE "^.* " "")
list(JOIN raft_found "." raft_found)
if(NOT raft_found STREQUAL raft_version)
  message(FATAL_ERROR "${raft_headers}/raft.h is not of libraft ${raft_version}; "
                      "scripts/build fetches that version")
endif()
find_library(raft_archive libraft.a REQUIRED NO_CACHE NO_DEFAULT_PATH
             PATHS ${raft_headers}/.. PATH_SUFFIXES lib/${CMAKE_LIBRARY_ARCHITECTURE} lib64 lib)
add_library(raft STATIC IMPORTED)
set_target_properties(raft PROPERTIES IMPORTED_LOCATION ${raft_archive}
                                      INTERFACE_INCLUDE_DIRECTORIES ${raft_headers})

# One library per folder of src/. A layer links only the layers below it.
function(layer name)
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(hf_${name} STATIC ${sources})
  target_link_libraries(hf_${name} PUBLIC ${ARGN})
endfunction()

layer(base PkgConfig::ISAL m)
layer(io hf_base PkgConfig::UV Threads::Threads)
layer(store hf_io)
layer(broker hf_store PkgConfig::PCRE2)
layer(cluster hf_broker raft PkgConfig::CRYPTO)
layer(check hf_cluster)
layer(amqp hf_broker)
layer(admin hf_cluster PkgConfig::MHD PkgConfig::JANSSON)
layer(bench hf_base)
layer(cli hf_amqp hf_admin hf_bench hf_check PkgConfig::INIH)

add_executable(holdfast src/cli/main.c)
target_link_libraries(holdfast hf_cli)

if(HOLDFAST_TESTS OR HOLDFAST_FUZZ)
  enable_testing()
  add_subdirectory(tests)
endif()
