#include <unistd.h>

#include "base/log.h"
#include "bench/bench.h"
#include "check/check.h"
#include "cli/cluster.h"
#include "cli/serve.h"

#define EXIT_USAGE 2

static int serve_main(int argc, char **argv);

static const struct {
    const char *name;
    int (*run)(int argc, char **argv); /* Its own name is argv[0]. */
    const char *help;
} commands[] = {
    {"serve", serve_main, "run the broker until SIGTERM or SIGINT"},
    {"cluster", cli_cluster_main, "show or change a cluster's members and leader"},
    {"check", hf_check_main, "verify a data folder offline, or salvage a damaged one"},
    {"bench", hf_bench_main, "load and verify any AMQP broker"},
};

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static void print_help(FILE *out) {
    fputs("Usage: holdfast COMMAND [OPTION...]\n"
          "       holdfast COMMAND --help\n"
          "       holdfast --version\n\nCommands:\n",
          out);
    for (size_t i = 0; i < HF_COUNT(commands); i++) {
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].help);
    }
    fputs("\nSettings of serve:\n", out);
    cli_settings_describe(out);
}

static int serve_main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (!asks_for_help(argv[i])) continue;
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    cli_settings settings;
    hf_error error;
    int status = EXIT_USAGE;
    if (cli_settings_load(&settings, argv + 1, environ, &error)) {
        status = cli_serve(&settings, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    if (status != EXIT_SUCCESS) hf_log(HF_LOG_ERROR, "%s", error.text);
    cli_settings_free(&settings);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < HF_COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) return commands[i].run(argc - 1, argv + 1);
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("holdfast " HOLDFAST_VERSION);
    } else if (asks_for_help(argv[1])) {
        print_help(stdout);
    } else {
        fprintf(stderr, "holdfast: unknown command '%s'; see holdfast --help\n", argv[1]);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}
