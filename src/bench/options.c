#include "bench/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bench/traits.h"

enum {
    NAME_SIZE_MAX = 200,
    LEDGER_CELLS_MAX = 1 << 22,
    ORDER_CELLS_MAX = 1 << 24,
    SECONDS_MAX = 86400,
};

typedef enum {
    KIND_NUMBER,
    KIND_SECONDS,
    KIND_TEXT,
    KIND_CHOICE,
    KIND_FLAG,
    KIND_FIELD,
    KIND_PROCESS,
} option_kind;

typedef struct {
    const char *name;
    const char *value; /* For the help; a choice lists its words here. */
    const char *fallback;
    option_kind kind;
    size_t offset;
    uint64_t min, max;
    const char *help;
} option;

#define NUMBER(field, min, max) KIND_NUMBER, offsetof(bench_options, field), min, max
#define OTHER(kind, field) kind, offsetof(bench_options, field), 0, 0

static const option table[] = {
    {"host", "HOST", "127.0.0.1", OTHER(KIND_TEXT, host), "the broker's address"},
    {"port", "N", "5672", NUMBER(port, 1, UINT16_MAX), "its AMQP port"},
    {"user", "NAME", "guest", OTHER(KIND_TEXT, user), "the login"},
    {"password", "TEXT", "guest", OTHER(KIND_TEXT, password), "its password"},
    {"vhost", "NAME", "/", OTHER(KIND_TEXT, vhost), "the virtual host"},
    {"heartbeat", "N", "60", NUMBER(heartbeat, 0, UINT16_MAX), "seconds; 0 for none"},
    {"mode", "flow|fill|append|drain|resend|declare|idle", "flow", OTHER(KIND_CHOICE, mode),
     "what to do"},
    {"size", "BYTES", "1024", NUMBER(size, BENCH_STAMP_SIZE, 128 * HF_MIB), "of each body"},
    {"publishers", "N", "1", NUMBER(publishers, 1, 4096), "publishing connections"},
    {"consumers", "N", "1", NUMBER(consumers, 1, 4096), "consuming connections"},
    {"window", "N", "1000", NUMBER(window, 1, 1000000), "unconfirmed messages per publisher"},
    {"prefetch", "N", "1000", NUMBER(prefetch, 0, UINT16_MAX), "per subscription; 0 for no limit"},
    {"ack-every", "N", "0", NUMBER(ack_every, 0, UINT32_MAX),
     "most deliveries per ack; 0 for one ack per read"},
    {"leave-unacked", "N", "0", NUMBER(leave_unacked, 0, UINT32_MAX),
     "never ack every Nth delivery; needs --count"},
    {"rate", "N", "0", NUMBER(rate, 0, BENCH_SECOND), "messages a second in all; 0 for no limit"},
    {"seconds", "S", "5", OTHER(KIND_SECONDS, duration_ns), "how long to publish"},
    {"count", "N", "0", NUMBER(count, 0, BENCH_SEQUENCE_MAX / 2),
     "messages in all, in place of --seconds"},
    {"warmup", "S", "0", OTHER(KIND_SECONDS, warmup_ns), "a checked but unmeasured run first"},
    {"name", "NAME", "bench", OTHER(KIND_TEXT, name), "queues are NAME.0, NAME.1 and so on"},
    {"queues", "N", "1", NUMBER(queues, 1, 10000000), "how many queues"},
    {"queue-type", "TYPE", "classic", OTHER(KIND_TEXT, queue_type), "their x-queue-type"},
    {"queue-arg", "KEY=VALUE", NULL, OTHER(KIND_FIELD, queue_arguments),
     "an integer, true, false or text; may repeat"},
    {"routing", "direct|fanout|topic", "direct", OTHER(KIND_CHOICE, routing),
     "how messages reach the queues"},
    {"bindings", "N", "0", NUMBER(bindings, 0, 10000000), "topic bindings; 0 for one per queue"},
    {"expiration", "MS", "0", NUMBER(expiration_ms, 0, UINT32_MAX),
     "each message's TTL; 0 for none"},
    {"ids", "", NULL, OTHER(KIND_FLAG, ids), "give each message a message_id"},
    {"sample", "N", "1", NUMBER(sample, 1, UINT32_MAX), "--mode resend takes every Nth message"},
    {"priorities", "N", "1", NUMBER(priorities, 1, 256), "priorities from 0 to N-1, at random"},
    {"keys", "N", "0", NUMBER(keys, 0, ORDER_CELLS_MAX),
     "values of the header `key`, per publisher"},
    {"stuck", "N", "0", NUMBER(stuck, 0, BENCH_SEQUENCE_MAX),
     "the first N share a key that is never acked"},
    {"via", "none|delay|expiry|reject", "none", OTHER(KIND_CHOICE, via),
     "a delayed exchange, or a queue that dead-letters"},
    {"delay", "MS", "0", NUMBER(delay_ms, 0, UINT32_MAX), "for --via delay or expiry"},
    {"delay-max", "MS", "0", NUMBER(delay_max_ms, 0, UINT32_MAX),
     "spread the delays at random up to this"},
    {"fresh", "", NULL, OTHER(KIND_FLAG, fresh), "delete the queues and the exchange first"},
    {"connections", "N", "1", NUMBER(connections, 1, 1000000), "how many --mode idle opens"},
    {"hold", "S", "0", OTHER(KIND_SECONDS, hold_ns), "stay connected after the report"},
    {"timeout", "S", "30", OTHER(KIND_SECONDS, timeout_ns), "give up when nothing moves"},
    {"broker-pid", "PID", NULL, OTHER(KIND_PROCESS, broker),
     "report this process's CPU too; repeat it for a sum"},
    {"json", "", NULL, OTHER(KIND_FLAG, json), "report as one line of JSON"},
    {"help", "", NULL, OTHER(KIND_FLAG, help), "print this text"},
};

void bench_options_print_help(void) {
    puts("Usage: holdfast bench [OPTION]...\n\n"
         "Loads an AMQP 0-9-1 broker with persistent messages on durable queues, using confirms\n"
         "and manual acks. Exits with 1 if a message is lost, repeated, reordered, damaged,\n"
         "early or nacked.\n\n"
         "Modes:\n"
         "  flow     publish and consume at once\n"
         "  fill     only publish\n"
         "  append   only publish, to queues that exist and may hold messages\n"
         "  drain    consume and check a fill; repeat its --count, --size, --publishers,\n"
         "           --queues, --routing, --priorities, --keys and --stuck\n"
         "  resend   publish the --count messages of an earlier run with --ids again, and\n"
         "           check that the queues take none\n"
         "  declare  only declare the queues and bindings\n"
         "  idle     only open --connections connections, with a channel each\n\n"
         "Options:");
    for (const option *row = table; row < table + HF_COUNT(table); row++) {
        char usage[64];
        (void)snprintf(usage, sizeof usage, "--%s %s", row->name, row->value);
        printf("  %-38s %s", usage, row->help);
        if (row->fallback != NULL) printf(" [%s]", row->fallback);
        putchar('\n');
    }
}

static bool parse_integer(const char *text, int64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return errno == 0 && end != text && *end == '\0';
}

static bool parse_seconds(const char *text, uint64_t *nanoseconds) {
    char *end = NULL;
    double seconds = strtod(text, &end);
    if (end == text || *end != '\0' || !(seconds >= 0 && seconds <= (double)SECONDS_MAX))
        return false;
    *nanoseconds = (uint64_t)(seconds * (double)BENCH_SECOND);
    return true;
}

static bool parse_choice(const char *words, const char *text, unsigned *choice) {
    for (*choice = 0;; ++*choice) {
        size_t size = strcspn(words, "|");
        if (hf_span_is((hf_span){(const uint8_t *)words, size}, text)) return true;
        if (words[size] == '\0') return false;
        words += size + 1;
    }
}

void bench_add_field(hf_buf *fields, hf_span key, const char *value) {
    int64_t number = 0;
    hf_buf_add_str8(fields, key);
    if (parse_integer(value, &number)) {
        hf_buf_add_u8(fields, 'l');
        hf_buf_add_u64(fields, (uint64_t)number);
    } else if (strcmp(value, "true") == 0 || strcmp(value, "false") == 0) {
        hf_buf_add_u8(fields, 't');
        hf_buf_add_u8(fields, value[0] == 't');
    } else {
        hf_buf_add_u8(fields, 'S');
        hf_buf_add_str32(fields, hf_span_of(value));
    }
}

static bool add_process(bench_processes *processes, uint64_t id) {
    if (processes->count == BENCH_PROCESSES_MAX) return false;
    processes->ids[processes->count++] = id;
    return true;
}

static bool set(bench_options *options, const option *row, const char *text, hf_error *error) {
    void *field = (char *)options + row->offset;
    int64_t number = 0;
    size_t key_size = strcspn(text, "=");
    switch (row->kind) {
    case KIND_NUMBER:
        if (!parse_integer(text, &number) || (uint64_t)number < row->min ||
            (uint64_t)number > row->max) {
            return hf_fail(error, HF_ERR_INVALID,
                           "--%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                           row->name, row->min, row->max, text);
        }
        *(uint64_t *)field = (uint64_t)number;
        return true;
    case KIND_SECONDS:
        return parse_seconds(text, field) ||
               hf_fail(error, HF_ERR_INVALID, "--%s takes 0 to %d seconds, not '%s'", row->name,
                       SECONDS_MAX, text);
    case KIND_TEXT:
        *(const char **)field = text;
        return strlen(text) <= NAME_SIZE_MAX ||
               hf_fail(error, HF_ERR_INVALID, "--%s takes at most %d bytes", row->name,
                       NAME_SIZE_MAX);
    case KIND_CHOICE:
        if (parse_choice(row->value, text, field)) return true;
        break;
    case KIND_FLAG:
        *(bool *)field = true;
        return true;
    case KIND_FIELD:
        if (key_size == 0 || key_size > UINT8_MAX || text[key_size] == '\0') break;
        bench_add_field(field, (hf_span){(const uint8_t *)text, key_size}, text + key_size + 1);
        return true;
    case KIND_PROCESS:
        if (!parse_integer(text, &number) || number < 1 || number > INT32_MAX) break;
        return add_process(field, (uint64_t)number) ||
               hf_fail(error, HF_ERR_INVALID, "--%s may be given %d times at most", row->name,
                       BENCH_PROCESSES_MAX);
    }
    return hf_fail(error, HF_ERR_INVALID, "--%s takes %s, not '%s'", row->name, row->value, text);
}

static const option *find(const char *word) {
    if (strncmp(word, "--", 2) != 0) return NULL;
    hf_span name = {(const uint8_t *)word + 2, strcspn(word + 2, "=")};
    for (const option *row = table; row < table + HF_COUNT(table); row++) {
        if (hf_span_is(name, row->name)) return row;
    }
    return NULL;
}

/* Each of these returns what is wrong with the options taken together, or NULL. */
static const char *detour_conflict(const bench_options *options) {
    bool waits = options->via == BENCH_VIA_DELAY || options->via == BENCH_VIA_EXPIRY;
    if (options->via != BENCH_VIA_NOTHING && options->routing != BENCH_DIRECT) {
        return "--via needs --routing direct";
    }
    if (bench_dead_letters(options) && (options->mode != BENCH_FLOW || options->keys > 0)) {
        return "--via expiry and --via reject need --mode flow and no --keys";
    }
    if (waits != (options->delay_ms > 0)) return "--delay goes with --via delay or --via expiry";
    if (options->delay_max_ms < options->delay_ms) return "--delay-max is below --delay";
    if (bench_delay_count(options) > 1 && options->via != BENCH_VIA_DELAY) {
        return "--delay-max needs --via delay";
    }
    if (bench_consumes(options) &&
        options->delay_max_ms * BENCH_MILLISECOND >= options->timeout_ns) {
        return "--timeout must be above the longest delay";
    }
    return NULL;
}

static const char *trait_conflict(const bench_options *options) {
    if ((options->priorities > 1) + (options->keys > 0) + (bench_delay_count(options) > 1) > 1) {
        return "--priorities, --keys and --delay-max exclude each other";
    }
    uint64_t streams = options->publishers * hf_max(options->queues, options->consumers);
    if (bench_consumes(options) &&
        hf_max(options->keys, bench_grade_count(options)) > ORDER_CELLS_MAX / streams) {
        return "too many keys, priorities or delays to check";
    }
    if (options->mode == BENCH_RESEND && (!options->ids || options->count == 0 || options->fresh)) {
        return "--mode resend needs --ids, --count and no --fresh";
    }
    if (options->sample > 1 && options->mode != BENCH_RESEND) return "--sample needs --mode resend";
    if (options->stuck > 0 &&
        (options->keys == 0 || options->stuck > options->count || options->mode == BENCH_FLOW ||
         options->publishers * options->queues > 1)) {
        return "--stuck needs --keys, a --count that covers it, and a fill or drain of one "
               "publisher and queue";
    }
    return detour_conflict(options);
}

static const char *conflict(const bench_options *options) {
    bool moves_messages = bench_publishes(options) || bench_consumes(options);
    uint64_t subscriptions = hf_max(options->queues, options->consumers);
    if (options->timeout_ns == 0) return "--timeout must be above 0";
    if (options->count == 0 && options->duration_ns == 0) return "--seconds must be above 0";
    if (options->warmup_ns > 0 && options->mode != BENCH_FLOW) return "--warmup needs --mode flow";
    if (options->mode == BENCH_DRAIN && options->count == 0) return "--mode drain needs --count";
    if (options->mode == BENCH_DRAIN && options->fresh) return "--fresh would delete the fill";
    if (options->bindings > 0 && options->routing != BENCH_TOPIC) {
        return "--bindings needs --routing topic";
    }
    if (options->bindings % options->queues != 0)
        return "--bindings must be a multiple of --queues";
    if (moves_messages && options->publishers * subscriptions > LEDGER_CELLS_MAX) {
        return "too many publishers times queues to check";
    }
    if (options->leave_unacked == 0) return trait_conflict(options);
    if (options->count == 0 || options->warmup_ns > 0) {
        return "--leave-unacked needs --count and no --warmup";
    }
    if (options->prefetch > 0 && options->prefetch <= options->count / options->leave_unacked) {
        return "--prefetch must be 0 or above the number of deliveries left unacked";
    }
    return trait_conflict(options);
}

bool bench_options_parse(bench_options *options, int argc, char **argv, hf_error *error) {
    *options = (bench_options){0};
    for (const option *row = table; row < table + HF_COUNT(table); row++) {
        if (row->fallback != NULL && !set(options, row, row->fallback, error)) return false;
    }
    for (int i = 1; i < argc; i++) {
        const option *row = find(argv[i]);
        if (row == NULL) return hf_fail(error, HF_ERR_INVALID, "unknown option '%s'", argv[i]);
        const char *text = strchr(argv[i], '=');
        if (row->kind == KIND_FLAG) {
            if (text != NULL)
                return hf_fail(error, HF_ERR_INVALID, "--%s takes no value", row->name);
            text = "";
        } else if (text != NULL) {
            text++;
        } else if (++i < argc) {
            text = argv[i];
        } else {
            return hf_fail(error, HF_ERR_INVALID, "--%s needs a value", row->name);
        }
        if (!set(options, row, text, error)) return false;
    }
    if (options->delay_max_ms == 0) options->delay_max_ms = options->delay_ms;
    const char *problem = conflict(options);
    if (problem != NULL) return hf_fail(error, HF_ERR_INVALID, "%s", problem);
    if (options->bindings == 0) options->bindings = options->queues;
    return true;
}

void bench_options_free(bench_options *options) {
    hf_buf_free(&options->queue_arguments);
}
