#include "bench/run.h"

#include <inttypes.h>

#include "bench/topology.h"
#include "bench/traits.h"

static const bench_role plain_role = {.read_size = 4 * HF_KIB, .on_frame = bench_client_frame};

static bench_times read_times(const bench_run *run) {
    bench_times times = {bench_clock(CLOCK_MONOTONIC), bench_clock(CLOCK_PROCESS_CPUTIME_ID), 0};
    for (size_t i = 0; i < run->loop.options->broker.count; i++) {
        times.broker_cpu += bench_clock(run->broker_clocks[i]);
    }
    return times;
}

static void record(bench_run *run, bench_times start, uint64_t completed) {
    bench_times end = read_times(run);
    run->spent = (bench_times){end.wall - start.wall, end.own_cpu - start.own_cpu,
                               hf_max(end.broker_cpu, start.broker_cpu) - start.broker_cpu};
    run->completed = completed;
}

static void run_idle(bench_run *run) {
    uint64_t count = run->loop.options->connections;
    bench_times start = read_times(run);
    run->idlers = hf_alloc(count * sizeof *run->idlers);
    for (uint64_t i = 0; i < count; i++) {
        if (!bench_client_open(&run->idlers[i], &run->loop, &plain_role)) return;
    }
    if (bench_await(&run->loop, 0)) record(run, start, count);
}

static bool open_control(bench_run *run) {
    return bench_client_open(&run->control, &run->loop, &plain_role) &&
           bench_await(&run->loop, 0) &&
           (!run->loop.options->fresh || bench_topology_delete(&run->control));
}

static void run_declare(bench_run *run) {
    if (!open_control(run)) return;
    uint64_t messages = 0;
    bench_times start = read_times(run);
    if (bench_topology_declare(&run->control, &messages)) {
        record(run, start, run->loop.options->queues);
    }
}

static bool prepare_queues(bench_run *run) {
    unsigned mode = run->loop.options->mode;
    if (!open_control(run)) return false;
    if (mode == BENCH_DRAIN || mode == BENCH_RESEND || mode == BENCH_APPEND) {
        return bench_topology_count(&run->control, &run->found_count);
    }
    if (bench_topology_declare(&run->control, &run->found_count) && run->found_count > 0) {
        bench_loop_fail(&run->loop, "the queues hold %" PRIu64 " messages; --fresh deletes them",
                        run->found_count);
    }
    return !run->loop.failed;
}

static bool open_publishers(bench_run *run) {
    bench_loop *loop = &run->loop;
    bench_routes_build(&run->routes, loop->options);
    run->publisher_count = loop->options->publishers;
    run->publishers = hf_alloc(run->publisher_count * sizeof *run->publishers);
    for (size_t i = 0; i < run->publisher_count && !loop->failed; i++) {
        bench_publisher_open(&run->publishers[i], loop, &run->traffic, &run->routes, i);
    }
    if (!bench_await(loop, 0)) return false;
    for (size_t i = 0; i < run->publisher_count; i++) {
        bench_publisher_select_confirms(&run->publishers[i]);
    }
    return bench_await(loop, 0);
}

static bool consumers_round_trip(bench_run *run) {
    for (size_t i = 0; i < run->consumer_count; i++) bench_consumer_send_qos(&run->consumers[i]);
    return bench_await(&run->loop, 0);
}

static bool open_consumers(bench_run *run) {
    bench_loop *loop = &run->loop;
    const bench_options *options = loop->options;
    if (options->keys > 0) {
        run->traffic.keys =
            hf_alloc(options->queues * bench_key_count(options) * sizeof(bench_key_state));
    }
    /* One that rejects comes last. With more, the order of the dead letters would be unknown. */
    run->consumer_count = options->consumers + (options->via == BENCH_VIA_REJECT);
    run->consumers = hf_alloc(run->consumer_count * sizeof *run->consumers);
    for (size_t i = 0; i < run->consumer_count && !loop->failed; i++) {
        bench_consumer_open(&run->consumers[i], loop, &run->traffic, i == options->consumers);
    }
    return bench_await(loop, 0) && consumers_round_trip(run);
}

/* Every queue gets a consumer and every consumer a queue. */
static bool subscribe(bench_run *run) {
    const bench_options *options = run->loop.options;
    for (uint64_t i = 0; i < hf_max(options->queues, options->consumers); i++) {
        bench_consumer_subscribe(&run->consumers[i % options->consumers], i % options->queues);
    }
    for (uint64_t i = 0; options->via == BENCH_VIA_REJECT && i < options->queues; i++) {
        bench_consumer_subscribe(&run->consumers[options->consumers], i);
    }
    return bench_await(&run->loop, 0);
}

/* Publishes, then waits until every message is confirmed and every delivery acked. A phase thus
 * starts and ends with no backlog, and its time covers all the work for the messages it counts. */
static bool run_phase(bench_run *run, uint64_t count, uint64_t duration_ns) {
    bench_loop *loop = &run->loop;
    bench_traffic *traffic = &run->traffic;
    loop->now = bench_clock(CLOCK_MONOTONIC);
    for (size_t i = 0; i < run->publisher_count; i++) {
        bench_publisher_start(&run->publishers[i], count, duration_ns);
    }
    for (;;) {
        uint64_t owed = run->consumer_count > 0 ? traffic->ledger.owed : 0;
        bool settled = traffic->unconfirmed == 0 && owed == 0;
        if (settled) loop->progress_at = loop->now; /* A slow rate is no stall. */
        uint64_t wake_at = UINT64_MAX;
        bool finished = true;
        for (size_t i = 0; i < run->publisher_count; i++) {
            wake_at = hf_min(wake_at, bench_publisher_pump(&run->publishers[i]));
            finished &= bench_publisher_finished(&run->publishers[i]);
        }
        traffic->tally.backlog_max = hf_max(traffic->tally.backlog_max, traffic->ledger.owed);
        if (finished && settled && traffic->unconfirmed == 0) return consumers_round_trip(run);
        if (bench_loop_turn(loop, wake_at)) continue;
        if (loop->stalled && traffic->unconfirmed == 0) traffic->ledger.faults.lost = owed;
        return false;
    }
}

/* Copies that trail the last message are in the queues or on their way to a consumer. */
static void check_left_over(bench_run *run) {
    const bench_options *options = run->loop.options;
    bench_faults *faults = &run->traffic.ledger.faults;
    uint64_t count = 0;
    if (bench_only_publishes(options) || !bench_topology_count(&run->control, &count)) return;
    if (options->mode == BENCH_RESEND) {
        faults->duplicated += count - hf_min(count, run->found_count);
    } else {
        uint64_t behind_stuck = hf_max(options->stuck, 1) - 1;
        faults->unexpected += count - hf_min(count, behind_stuck);
        consumers_round_trip(run);
    }
}

static void run_traffic(bench_run *run) {
    const bench_options *options = run->loop.options;
    bench_traffic *traffic = &run->traffic;
    traffic->pool = bench_pool_new(options->size);
    bench_ledger_init(&traffic->ledger, options);
    if (!prepare_queues(run)) return;
    if (bench_publishes(options) && !open_publishers(run)) return;
    if (bench_consumes(options) && !open_consumers(run)) return;
    if (options->mode == BENCH_FLOW && !subscribe(run)) return;
    if (options->warmup_ns > 0) {
        if (!run_phase(run, 0, options->warmup_ns)) return;
        memset(&traffic->tally, 0, sizeof traffic->tally);
    }

    bench_times start = read_times(run);
    uint64_t expected = 0;
    if (options->mode == BENCH_DRAIN) {
        bench_ledger_expect_fill(&traffic->ledger, options->count);
        bench_ledger_expect_stuck(&traffic->ledger, options->stuck);
        expected = traffic->ledger.owed / traffic->ledger.copies;
        if (!subscribe(run)) return;
    }
    if (!run_phase(run, options->count, options->duration_ns)) return;
    record(run, start, options->mode == BENCH_DRAIN ? expected : traffic->tally.confirmed);
    check_left_over(run);
}

static bool find_broker_clocks(bench_run *run) {
    const bench_processes *broker = &run->loop.options->broker;
    for (size_t i = 0; i < broker->count; i++) {
        if (clock_getcpuclockid((pid_t)broker->ids[i], &run->broker_clocks[i]) != 0) {
            bench_loop_fail(&run->loop, "there is no process %" PRIu64, broker->ids[i]);
        }
    }
    return !run->loop.failed;
}

bench_run *bench_run_new(const bench_options *options) {
    bench_run *run = hf_alloc(sizeof *run);
    if (!bench_loop_init(&run->loop, options) || !find_broker_clocks(run)) return run;
    if (options->mode == BENCH_IDLE) {
        run_idle(run);
    } else if (options->mode == BENCH_DECLARE) {
        run_declare(run);
    } else {
        run_traffic(run);
    }
    return run;
}

bool bench_run_close(bench_run *run) {
    bench_loop *loop = &run->loop;
    uint64_t end = loop->now + loop->options->hold_ns;
    while (loop->now < end && bench_loop_turn(loop, end)) loop->progress_at = loop->now;
    return !loop->failed && bench_client_close_all(loop);
}

void bench_run_free(bench_run *run) {
    bench_loop_free(&run->loop);
    for (size_t i = 0; i < run->publisher_count; i++) bench_publisher_free(&run->publishers[i]);
    for (size_t i = 0; i < run->consumer_count; i++) bench_consumer_free(&run->consumers[i]);
    free(run->publishers);
    free(run->consumers);
    free(run->idlers);
    bench_routes_free(&run->routes);
    bench_ledger_free(&run->traffic.ledger);
    free(run->traffic.keys);
    free(run->traffic.pool);
    free(run);
}
