#include "sim/report.h"

#include <stdarg.h>
#include <stdio.h>

void sim_trace(const sim_report *report, const char *format, ...) {
    if (!report->tracing) return;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void sim_violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("violation: ", stdout);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    _Exit(SIM_EXIT_VIOLATION);
}

bool sim_print_coverage(const sim_report *report, bool of_cluster) {
#define SIM_MARK_TEXT(name, text) text,
    static const char *const texts[] = {SIM_MARKS(SIM_MARK_TEXT) SIM_CLUSTER_MARKS(SIM_MARK_TEXT)};
#undef SIM_MARK_TEXT
    bool complete = true;
    for (size_t i = 0; i < SIM_MARK_COUNT; i++) {
        if ((i >= SIM_MARK_CUT_COPY) != of_cluster) continue;
        bool reached = report->marks[i] > 0;
        printf("%12" PRIu64 "  %s%s\n", report->marks[i], texts[i], reached ? "" : ": NOT REACHED");
        complete &= reached;
    }
    return complete;
}
