/* The simulator's command line. Each seed runs in a process of its own, so that an abort, a hang
 * or a leak is traced to its seed as a violation is. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "sim/cluster/story.h"
#include "sim/scenario.h"

enum {
    SEED_SECONDS_MAX = 120,
    EXIT_USAGE = 2,
};

static const char usage[] =
    "usage: simulate [--seed FIRST] [--count N] [--trace] [--require-coverage]\n"
    "                [--cluster | --skip-sync journal|checkpoint|index|pack|folder|hint]\n";
static const char *const skip_names[SIM_SKIP_COUNT] = {"none", "journal", "checkpoint", "index",
                                                       "pack", "folder",  "hint"};

typedef struct {
    uint64_t first, count;
    sim_skip skip;
    bool cluster, trace, require_coverage;
} settings;

static bool parse_number(const char *text, uint64_t *number) {
    char *end = NULL;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && *end == '\0' && errno == 0;
}

static bool parse_skip(const char *text, sim_skip *skip) {
    for (*skip = 0; *skip < SIM_SKIP_COUNT; ++*skip) {
        if (strcmp(text, skip_names[*skip]) == 0) return true;
    }
    return false;
}

static bool parse(int argc, char **argv, settings *wanted) {
    static const struct option options[] = {
        {"seed", required_argument, NULL, 's'},
        {"count", required_argument, NULL, 'n'},
        {"skip-sync", required_argument, NULL, 'k'},
        {"trace", no_argument, NULL, 't'},
        {"require-coverage", no_argument, NULL, 'c'},
        {"cluster", no_argument, NULL, 'r'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?') return false;
        if (option == 's' && !parse_number(optarg, &wanted->first)) return false;
        if (option == 'n' && !parse_number(optarg, &wanted->count)) return false;
        if (option == 'k' && !parse_skip(optarg, &wanted->skip)) return false;
        wanted->cluster |= option == 'r';
        wanted->trace |= option == 't';
        wanted->require_coverage |= option == 'c';
    }
    return optind == argc && wanted->count > 0 &&
           (!wanted->cluster || wanted->skip == SIM_SKIP_NONE);
}

static bool run_seed(uint64_t seed, const settings *wanted, sim_report *report) {
    fflush(stdout);
    pid_t child = fork();
    HF_ASSERT(child >= 0);
    if (child == 0) {
        alarm(SEED_SECONDS_MAX);
        if (wanted->cluster) {
            sim_story_run(seed, report);
        } else {
            sim_scenario_run(seed, wanted->skip, report);
        }
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    pid_t ended = waitpid(child, &status, 0);
    HF_ASSERT(ended == child);
    if (WIFSIGNALED(status)) printf("%s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

int main(int argc, char **argv) {
    settings wanted = {.first = 1, .count = 1};
    if (!parse(argc, argv, &wanted)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (wanted.cluster) sim_story_prepare();
    hf_log_set_level(wanted.trace ? HF_LOG_INFO : HF_LOG_NOTHING);
    sim_report *report =
        mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    HF_ASSERT(report != MAP_FAILED);
    report->tracing = wanted.trace;

    for (uint64_t seed = wanted.first; seed - wanted.first < wanted.count; seed++) {
        if (run_seed(seed, &wanted, report)) continue;
        printf("seed %" PRIu64 " failed. Replay it with:\n  %s --seed %" PRIu64 " --trace", seed,
               argv[0], seed);
        if (wanted.skip != SIM_SKIP_NONE) printf(" --skip-sync %s", skip_names[wanted.skip]);
        puts(wanted.cluster ? " --cluster" : "");
        return EXIT_FAILURE;
    }
    bool covered = sim_print_coverage(report, wanted.cluster);
    printf("%" PRIu64 " seeds from %" PRIu64 " kept every promise\n", wanted.count, wanted.first);
    return covered || !wanted.require_coverage ? EXIT_SUCCESS : EXIT_FAILURE;
}
