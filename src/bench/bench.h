/* bench.h: `holdfast bench`, a load generator for any AMQP 0-9-1 broker. */
#pragma once

/* argv[0] is "bench". Returns 0 when every check held, 1 when one failed or the broker did, and
 * 2 for a bad command line. */
int hf_bench_main(int argc, char **argv);
