#include "bench/bench.h"

#include <stdio.h>

#include "bench/report.h"

enum {
    EXIT_USAGE = 2
};

static void complain(const hf_error *error) {
    char text[HF_ESCAPED_SIZE(sizeof error->text)];
    hf_escape(hf_span_of(error->text), text, sizeof text);
    (void)fprintf(stderr, "holdfast bench: %s\n", text);
}

static int measure(const bench_options *options) {
    bench_run *run = bench_run_new(options);
    bool passed = bench_report(run);
    if (!bench_run_close(run)) {
        complain(&run->loop.error);
        passed = false;
    }
    bench_run_free(run);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int hf_bench_main(int argc, char **argv) {
    bench_options options;
    hf_error error;
    int status = EXIT_SUCCESS;
    if (!bench_options_parse(&options, argc, argv, &error)) {
        complain(&error);
        status = EXIT_USAGE;
    } else if (options.help) {
        bench_options_print_help();
    } else {
        status = measure(&options);
    }
    bench_options_free(&options);
    return status;
}
