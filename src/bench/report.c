#include "bench/report.h"

#include <stdio.h>

/* Both forms hold the same figures under the same names. */
typedef struct {
    bool json;
    bool faulty;
} printer;

static void figure(const printer *out, const char *name, int decimals, double value) {
    if (out->json) {
        printf("\"%s\": %.*f, ", name, decimals, value);
    } else {
        printf("%-22s %.*f\n", name, decimals, value);
    }
}

static void count(const printer *out, const char *name, uint64_t value) {
    figure(out, name, 0, (double)value);
}

static void fault(printer *out, const char *name, uint64_t value) {
    count(out, name, value);
    out->faulty |= value > 0;
}

static void latency(const printer *out, const char *what, const bench_histogram *histogram) {
    static const struct {
        const char *name;
        uint64_t per_mille;
    } points[] = {{"p50", 500}, {"p99", 990}, {"p999", 999}, {"max", 1000}};
    for (size_t i = 0; i < HF_COUNT(points) && histogram->count > 0; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "%s_%s_ms", what, points[i].name);
        figure(out, name, 3,
               (double)bench_histogram_percentile(histogram, points[i].per_mille) / 1e6);
    }
}

static void speed(const printer *out, const bench_run *run) {
    double completed = (double)run->completed;
    double seconds = (double)run->spent.wall / (double)BENCH_SECOND;
    figure(out, "rate", 1, completed / seconds);
    count(out, "completed", run->completed);
    figure(out, "seconds", 6, seconds);
    figure(out, "own_cpu_us", 4, (double)run->spent.own_cpu / 1e3 / completed);
    figure(out, "own_cpu_percent", 1, 100.0 * (double)run->spent.own_cpu / (double)run->spent.wall);
    if (run->loop.options->broker.count > 0) {
        figure(out, "broker_cpu_us", 4, (double)run->spent.broker_cpu / 1e3 / completed);
    }
}

static void messages(printer *out, const bench_run *run) {
    const bench_tally *tally = &run->traffic.tally;
    const bench_faults *faults = &run->traffic.ledger.faults;
    latency(out, "confirm", &tally->confirm_latency);
    latency(out, "delivery", &tally->delivery_latency);
    latency(out, "lateness", &tally->lateness);
    count(out, "published", tally->published);
    count(out, "confirmed", tally->confirmed);
    count(out, "delivered", tally->delivered);
    count(out, "redelivered", tally->redelivered);
    count(out, "rejected", tally->rejected);
    count(out, "backlog_max", tally->backlog_max);
    count(out, "blocked", run->loop.times_blocked);
    count(out, "unconfirmed", run->traffic.unconfirmed);
    fault(out, "lost", faults->lost);
    fault(out, "duplicated", faults->duplicated);
    fault(out, "reordered", faults->reordered);
    fault(out, "damaged", faults->damaged);
    fault(out, "unexpected", faults->unexpected);
    fault(out, "nacked", faults->nacked);
    fault(out, "early", faults->early);
    fault(out, "overlapped", faults->overlapped);
}

/* The text may quote the broker, whose bytes need not be UTF-8. */
static void print_json_string(const char *text) {
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\') {
            printf("\\u%04x", *at);
        } else {
            putchar(*at);
        }
    }
    putchar('"');
}

bool bench_report(const bench_run *run) {
    const bench_options *options = run->loop.options;
    printer out = {.json = options->json};
    if (out.json) putchar('{');
    if (run->completed > 0) speed(&out, run);
    if (run->publisher_count + run->consumer_count > 0) messages(&out, run);
    bool passed = !out.faulty && !run->loop.failed;
    if (out.json) {
        printf("\"error\": ");
        print_json_string(run->loop.error.text);
        printf(", \"ok\": %s}\n", passed ? "true" : "false");
    } else {
        printf("%-22s %s\n", "result", passed ? "ok" : "FAILED");
    }
    return fflush(stdout) == 0 && passed;
}
