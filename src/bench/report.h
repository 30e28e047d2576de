/* report.h: a run's figures, as text or as JSON. */
#pragma once

#include "bench/run.h"

/* Prints to stdout. Returns true when the run ended with no error and no fault. */
bool bench_report(const bench_run *run);
