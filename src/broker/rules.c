#include "broker/rules.h"

#include <inttypes.h>
#include <math.h>

enum {
    SECOND_MS = 1000,
    MINUTE_MS = 60 * SECOND_MS,
    HOUR_MS = 60 * MINUTE_MS,
    DAY_MS = 24 * HOUR_MS,
    DEFAULT_WINDOW_MS = 5 * MINUTE_MS,
    DEFAULT_RETRY_MAX_MS = HOUR_MS,
    DEFAULT_MULTIPLIER = 2,
    DEFAULT_QUORUM_DELIVERY_LIMIT = 20,
};

typedef enum {
    INTEGER, /* From `least` to `most`. */
    TEXT,    /* Of `least` to `most` bytes. */
    CHOICE,
    FLAG,
    FACTOR,
    AGE,
    POSITION, /* In a stream: a choice, an offset, a time or an age. */
    REPLICAS, /* A number of nodes, or a list of their names. */
    NOT_BUILT,
} value_form;

typedef struct {
    value_form form;
    int64_t least, most;
    const char *choices[6];
} value_check;

enum {
    COMPARED = 1, /* A redeclare must repeat it. */
    IN_POLICY = 2,
    BOTH = COMPARED | IN_POLICY,
};

typedef struct {
    const char *name;
    hf_subject subjects;
    unsigned uses;
    value_check value;
} rule;

/* The rules that code refers to, by their rows. */
typedef enum {
    QUEUE_TYPE,
    MESSAGE_TTL,
    EXPIRES,
    MAX_LENGTH,
    MAX_BYTES,
    OVERFLOW_MODE,
    DEAD_EXCHANGE,
    DEAD_KEY,
    MAX_PRIORITY,
    SINGLE_ACTIVE,
    CONSUMER_TIMEOUT,
    DELIVERY_LIMIT,
    RETRY_MIN,
    RETRY_MAX,
    RETRY_MULTIPLIER,
    DEDUPLICATION,
    CACHE_TTL,
    ORDERING_KEY,
    REPLAY_WINDOW,
    MAX_AGE,
    ALTERNATE,
    HASH_HEADER,
    HASH_PROPERTY,
    MIRROR_MODE,
    MIRRORS,
    GROUP_SIZE,
} rule_id;

/* clang-format off */
#define CONSUMED (HF_ON_CLASSIC | HF_ON_QUORUM)
#define AT_LEAST(least) {INTEGER, least, INT64_MAX, {0}}
#define BETWEEN(least, most) {INTEGER, least, (int64_t)(most), {0}}
#define NAME(least) {TEXT, least, UINT8_MAX, {0}}
#define ONE_OF(...) {CHOICE, 0, 0, {__VA_ARGS__}}
#define ANY(form) {form, 0, 0, {0}}

static const rule table[] = {
    [QUEUE_TYPE] = {"x-queue-type", HF_ON_QUEUE, COMPARED, ONE_OF("classic", "quorum", "stream")},
    [MESSAGE_TTL] = {"x-message-ttl", CONSUMED, BOTH, BETWEEN(0, HF_TTL_MAX_MS)},
    [EXPIRES] = {"x-expires", CONSUMED, BOTH, BETWEEN(1, HF_TTL_MAX_MS)},
    [MAX_LENGTH] = {"x-max-length", CONSUMED, BOTH, AT_LEAST(0)},
    [MAX_BYTES] = {"x-max-length-bytes", HF_ON_QUEUE, BOTH, AT_LEAST(0)},
    /* In the order of hf_overflow. */
    [OVERFLOW_MODE] = {"x-overflow", CONSUMED, BOTH,
                       ONE_OF("drop-head", "reject-publish", "reject-publish-dlx")},
    [DEAD_EXCHANGE] = {"x-dead-letter-exchange", CONSUMED, BOTH, NAME(0)},
    [DEAD_KEY] = {"x-dead-letter-routing-key", CONSUMED, BOTH, NAME(0)},
    [MAX_PRIORITY] = {"x-max-priority", CONSUMED, BOTH, BETWEEN(0, UINT8_MAX)},
    [SINGLE_ACTIVE] = {"x-single-active-consumer", CONSUMED, BOTH, ANY(FLAG)},
    [CONSUMER_TIMEOUT] = {"x-consumer-timeout", HF_ON_QUEUE | HF_ON_CONSUMER, IN_POLICY,
                          AT_LEAST(1)},
    [DELIVERY_LIMIT] = {"x-delivery-limit", CONSUMED, BOTH, AT_LEAST(INT64_MIN)},
    [RETRY_MIN] = {"x-delayed-retry-min", CONSUMED, BOTH, AT_LEAST(0)},
    [RETRY_MAX] = {"x-delayed-retry-max", CONSUMED, BOTH, AT_LEAST(0)},
    [RETRY_MULTIPLIER] = {"x-delayed-retry-multiplier", CONSUMED, BOTH, ANY(FACTOR)},
    [DEDUPLICATION] = {"x-message-deduplication", CONSUMED, BOTH, ANY(FLAG)},
    [CACHE_TTL] = {"x-cache-ttl", CONSUMED | HF_ON_EXCHANGE, BOTH, AT_LEAST(1)},
    [ORDERING_KEY] = {"x-ordering-key", CONSUMED, BOTH, NAME(1)},
    [REPLAY_WINDOW] = {"x-replay-window", CONSUMED, BOTH, AT_LEAST(0)},
    [MAX_AGE] = {"x-max-age", HF_ON_STREAM, BOTH, ANY(AGE)},
    [ALTERNATE] = {"alternate-exchange", HF_ON_EXCHANGE, BOTH, NAME(0)},
    [HASH_HEADER] = {"hash-header", HF_ON_EXCHANGE, COMPARED, NAME(1)},
    [HASH_PROPERTY] = {"hash-property", HF_ON_EXCHANGE, COMPARED,
                       ONE_OF("message_id", "correlation_id", "timestamp")},

    /* Only in policies, and only checked: every member of a cluster holds everything. */
    [MIRROR_MODE] = {"ha-mode", 0, IN_POLICY, ONE_OF("all", "exactly", "nodes")},
    [MIRRORS] = {"ha-params", 0, IN_POLICY, ANY(REPLICAS)},
    [GROUP_SIZE] = {"target-group-size", 0, IN_POLICY, AT_LEAST(1)},
    {"ha-sync-mode", 0, IN_POLICY, ONE_OF("manual", "automatic")},
    {"ha-sync-batch-size", 0, IN_POLICY, AT_LEAST(1)},
    {"ha-promote-on-shutdown", 0, IN_POLICY, ONE_OF("when-synced", "always")},
    {"ha-promote-on-failure", 0, IN_POLICY, ONE_OF("when-synced", "always")},

    /* A protocol reads these, to fill in a spec or a consumer. */
    {"x-delayed-type", HF_ON_EXCHANGE, COMPARED, NAME(0)},
    {"x-priority", HF_ON_CONSUMER, 0, AT_LEAST(INT64_MIN)},
    {"x-stream-offset", HF_ON_CONSUMER, 0, {POSITION, 0, 0, {"first", "last", "next"}}},
    {"x-stream-filter", HF_ON_CONSUMER, 0, ANY(NOT_BUILT)},

    /* Hints on storage and placement, of which holdfast has one kind. As in RabbitMQ, an initial
     * size beyond the cluster's means all of its members. */
    {"x-queue-mode", HF_ON_CLASSIC, BOTH, ONE_OF("default", "lazy")},
    {"x-queue-version", HF_ON_CLASSIC, BOTH, BETWEEN(1, 2)},
    {"x-queue-master-locator", HF_ON_CLASSIC, BOTH, NAME(0)},
    {"x-queue-leader-locator", HF_ON_QUEUE, BOTH,
     ONE_OF("client-local", "balanced", "random", "least-leaders", "min-masters")},
    {"x-dead-letter-strategy", CONSUMED, BOTH, ONE_OF("at-most-once", "at-least-once")},
    {"x-quorum-initial-group-size", HF_ON_QUORUM, COMPARED, AT_LEAST(1)},
    {"x-max-in-memory-length", HF_ON_QUORUM, BOTH, AT_LEAST(0)},
    {"x-max-in-memory-bytes", HF_ON_QUORUM, BOTH, AT_LEAST(0)},
    {"x-stream-max-segment-size-bytes", HF_ON_STREAM, BOTH, AT_LEAST(0)},
    {"x-stream-filter-size-bytes", HF_ON_STREAM, BOTH, BETWEEN(16, UINT8_MAX)},
    {"x-initial-cluster-size", HF_ON_STREAM, BOTH, AT_LEAST(1)},
};
/* clang-format on */

static const char *policy_key(const rule *known) {
    return strncmp(known->name, "x-", 2) == 0 ? known->name + 2 : known->name;
}

static int64_t integer_of(const hf_attribute *given) {
    return (int64_t)hf_load_u64(given->value.data);
}

double hf_number_of(const hf_attribute *given) {
    if (given->kind == HF_KIND_INTEGER) return (double)integer_of(given);
    if (given->kind == HF_KIND_DECIMAL) {
        return (int32_t)hf_load_u32(given->value.data + 1) / pow(10, given->value.data[0]);
    }
    if (given->kind != HF_KIND_REAL) return NAN;
    uint64_t bits = hf_load_u64(given->value.data);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* -1 when it is none of them. */
static int choice_of(const value_check *check, hf_span text) {
    for (int i = 0; check->choices[i] != NULL; i++) {
        if (hf_span_is(text, check->choices[i])) return i;
    }
    return -1;
}

bool hf_age_parse(hf_span text, uint64_t *age_ms) {
    static const uint64_t units_ms[UINT8_MAX + 1] = {
        ['Y'] = HF_YEAR_MS, ['M'] = UINT64_C(30) * DAY_MS,
        ['D'] = DAY_MS,     ['h'] = HOUR_MS,
        ['m'] = MINUTE_MS,  ['s'] = SECOND_MS,
    };
    uint64_t count;
    if (text.size == 0) return false;
    uint64_t unit_ms = units_ms[text.data[--text.size]];
    if (unit_ms == 0 || !hf_decimal_parse(text, &count) || count == 0) return false;
    *age_ms = hf_min(count, HF_DURATION_MAX_MS / unit_ms) * unit_ms;
    return true;
}

bool hf_decimal_parse(hf_span text, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = text.data[i] - (unsigned)'0';
        if (digit > 9) return false;
        *number = *number > (UINT64_MAX - digit) / 10 ? UINT64_MAX : *number * 10 + digit;
    }
    return text.size > 0;
}

static hf_flaw check_range(const value_check *check, int64_t value) {
    if (value < check->least) return HF_FLAW_TOO_SMALL;
    return value > check->most ? HF_FLAW_TOO_LARGE : HF_FLAW_NONE;
}

static hf_flaw check_text(const value_check *check, const hf_attribute *given) {
    if (given->kind != HF_KIND_TEXT) return HF_FLAW_KIND;
    uint64_t age_ms;
    bool takes_age = check->form == AGE || check->form == POSITION;
    bool fine = check->form == TEXT ? check_range(check, (int64_t)given->value.size) == HF_FLAW_NONE
                                    : choice_of(check, given->value) >= 0 ||
                                          (takes_age && hf_age_parse(given->value, &age_ms));
    return fine ? HF_FLAW_NONE : HF_FLAW_VALUE;
}

static hf_flaw check_factor(double factor) {
    if (!isfinite(factor)) return HF_FLAW_KIND;
    return factor < 1 ? HF_FLAW_TOO_SMALL : HF_FLAW_NONE;
}

/* How many nodes it asks for; less than 1 when it is neither a number nor a list of names. */
static int64_t replica_count(const hf_attribute *given) {
    if (given->kind == HF_KIND_INTEGER) return integer_of(given);
    if (given->kind != HF_KIND_LIST) return 0;
    int64_t count = 0;
    hf_reader names = hf_reader_of(given->value);
    for (hf_attribute name; hf_attributes_next(&names, &name); count++) {
        if (name.kind != HF_KIND_TEXT) return 0;
    }
    return count;
}

static hf_flaw check_value(const value_check *check, const hf_attribute *given) {
    bool is_integer = given->kind == HF_KIND_INTEGER;
    switch (check->form) {
    case INTEGER:
        return is_integer ? check_range(check, integer_of(given)) : HF_FLAW_NOT_INTEGER;
    case FLAG:
        return given->kind == HF_KIND_BOOL ? HF_FLAW_NONE : HF_FLAW_KIND;
    case FACTOR:
        return check_factor(hf_number_of(given));
    case REPLICAS:
        return replica_count(given) >= 1 ? HF_FLAW_NONE : HF_FLAW_VALUE;
    case NOT_BUILT:
        return HF_FLAW_NOT_BUILT;
    case POSITION:
        return is_integer || given->kind == HF_KIND_TIME ? HF_FLAW_NONE : check_text(check, given);
    default:
        return check_text(check, given);
    }
}

/* ---- Resolving ---- */

typedef struct {
    hf_subject subject;
    hf_span arguments, policy;
} sources;

static bool find_valid(hf_span attributes, const char *name, const rule *known,
                       hf_attribute *found) {
    return hf_attributes_find(attributes, name, found) &&
           check_value(&known->value, found) == HF_FLAW_NONE;
}

static bool from_arguments(const sources *from, const rule *known, hf_attribute *found) {
    return (known->subjects & from->subject) != 0 &&
           find_valid(from->arguments, known->name, known, found);
}

static bool from_policy(const sources *from, const rule *known, hf_attribute *found) {
    return (known->subjects & from->subject) != 0 && (known->uses & IN_POLICY) != 0 &&
           find_valid(from->policy, policy_key(known), known, found);
}

/* The argument, else the policy's value, else void. */
static hf_attribute preferred(const sources *from, rule_id id) {
    hf_attribute found;
    if (from_arguments(from, &table[id], &found) || from_policy(from, &table[id], &found)) {
        return found;
    }
    return (hf_attribute){.kind = HF_KIND_VOID};
}

/* A negative limit is none. */
static uint64_t limit_of(const hf_attribute *given) {
    uint64_t age_ms;
    if (given->kind == HF_KIND_TEXT) return hf_age_parse(given->value, &age_ms) ? age_ms : HF_NEVER;
    return integer_of(given) < 0 ? HF_UNLIMITED : (uint64_t)integer_of(given);
}

static uint64_t lower_limit(const sources *from, rule_id id, uint64_t otherwise) {
    hf_attribute argument;
    hf_attribute key;
    bool has_argument = from_arguments(from, &table[id], &argument);
    bool has_key = from_policy(from, &table[id], &key);
    if (!has_argument && !has_key) return otherwise;
    return hf_min(has_argument ? limit_of(&argument) : HF_UNLIMITED,
                  has_key ? limit_of(&key) : HF_UNLIMITED);
}

/* Cut to the longest time, which no other number reaches. */
static uint64_t amount(const sources *from, rule_id id, uint64_t otherwise) {
    hf_attribute given = preferred(from, id);
    return given.kind == HF_KIND_VOID ? otherwise : hf_min(limit_of(&given), HF_DURATION_MAX_MS);
}

static bool is_on(const sources *from, rule_id id) {
    hf_attribute given = preferred(from, id);
    return given.kind == HF_KIND_BOOL && given.value.data[0] != 0;
}

/* The first is the default. */
static int chosen(const sources *from, rule_id id) {
    int choice = choice_of(&table[id].value, preferred(from, id).value);
    return choice < 0 ? 0 : choice;
}

hf_subject hf_queue_type_of(hf_span arguments) {
    return (unsigned)HF_ON_CLASSIC << chosen(&(sources){HF_ON_QUEUE, arguments, {0}}, QUEUE_TYPE);
}

static void resolve_retries(const sources *from, hf_rules *rules) {
    bool quorum = from->subject == HF_ON_QUORUM;
    rules->delivery_limit =
        lower_limit(from, DELIVERY_LIMIT, quorum ? DEFAULT_QUORUM_DELIVERY_LIMIT : HF_UNLIMITED);
    uint64_t min_ms = amount(from, RETRY_MIN, 0);
    rules->retry_max_ms = amount(from, RETRY_MAX, hf_max(min_ms, DEFAULT_RETRY_MAX_MS));
    rules->retry_min_ms = hf_min(min_ms, rules->retry_max_ms);
    hf_attribute multiplier = preferred(from, RETRY_MULTIPLIER);
    rules->retry_multiplier =
        multiplier.kind == HF_KIND_VOID ? DEFAULT_MULTIPLIER : hf_number_of(&multiplier);
}

hf_rules hf_rules_resolve(hf_subject subject, hf_span arguments, hf_span policy) {
    const sources *from = &(sources){subject, arguments, policy};
    hf_rules rules = {
        .subject = subject,
        .overflow = (hf_overflow)chosen(from, OVERFLOW_MODE),
        .ttl_ms = lower_limit(from, subject == HF_ON_STREAM ? MAX_AGE : MESSAGE_TTL, HF_NEVER),
        .expires_ms = lower_limit(from, EXPIRES, HF_NEVER),
        .length_max = lower_limit(from, MAX_LENGTH, HF_UNLIMITED),
        .bytes_max = lower_limit(from, MAX_BYTES, HF_UNLIMITED),
        .dead_letter_exchange = preferred(from, DEAD_EXCHANGE).value,
        .dead_letter_key = preferred(from, DEAD_KEY).value,
        .single_active = is_on(from, SINGLE_ACTIVE),
        .consumer_timeout_ms = hf_min(lower_limit(from, CONSUMER_TIMEOUT, 0), HF_DURATION_MAX_MS),
        .ordering_key = preferred(from, ORDERING_KEY).value,
        .replay_window_ms = amount(from, REPLAY_WINDOW, 0),
        .alternate_exchange = preferred(from, ALTERNATE).value,
        .hash_field = preferred(from, HASH_HEADER).value,
        .hash_place = HF_IN_HEADERS,
    };
    resolve_retries(from, &rules);
    if (rules.ordering_key.data == NULL)
        rules.priority_max = (uint8_t)amount(from, MAX_PRIORITY, 0);
    if (subject == HF_ON_EXCHANGE || is_on(from, DEDUPLICATION)) {
        rules.deduplication_ms = amount(from, CACHE_TTL, DEFAULT_WINDOW_MS);
    }
    if (rules.hash_field.data == NULL) {
        rules.hash_field = preferred(from, HASH_PROPERTY).value;
        if (rules.hash_field.data != NULL) rules.hash_place = HF_IN_PROPERTIES;
    }
    return rules;
}

/* ---- Checking ---- */

static hf_objection object(const sources *from, rule_id id, hf_flaw flaw, rule_id other) {
    return (hf_objection){flaw, table[id].name, table[other].name, preferred(from, id)};
}

static bool has(const sources *from, rule_id id) {
    return preferred(from, id).kind != HF_KIND_VOID;
}

static hf_objection check_together(const sources *from) {
    if (has(from, DEAD_KEY) && !has(from, DEAD_EXCHANGE)) {
        return object(from, DEAD_KEY, HF_FLAW_ALONE, DEAD_EXCHANGE);
    }
    if (has(from, ORDERING_KEY) && amount(from, MAX_PRIORITY, 0) > 0) {
        return object(from, ORDERING_KEY, HF_FLAW_CONFLICT, MAX_PRIORITY);
    }
    if (amount(from, RETRY_MAX, HF_NEVER) < amount(from, RETRY_MIN, 0)) {
        return object(from, RETRY_MAX, HF_FLAW_CONFLICT, RETRY_MIN);
    }
    if (has(from, HASH_HEADER) && has(from, HASH_PROPERTY)) {
        return object(from, HASH_HEADER, HF_FLAW_CONFLICT, HASH_PROPERTY);
    }
    return (hf_objection){.flaw = HF_FLAW_NONE};
}

hf_objection hf_rules_check_arguments(hf_subject subject, hf_span arguments) {
    for (const rule *known = table; known < table + HF_COUNT(table); known++) {
        hf_objection objection = {.name = known->name};
        if (!hf_attributes_find(arguments, known->name, &objection.given)) continue;
        if ((known->subjects & subject) != 0) {
            objection.flaw = check_value(&known->value, &objection.given);
        } else if ((known->subjects & HF_ON_QUEUE) != 0 && (subject & HF_ON_QUEUE) != 0) {
            objection.flaw = HF_FLAW_SUBJECT;
        }
        if (objection.flaw != HF_FLAW_NONE) return objection;
    }
    return check_together(&(sources){subject, arguments, {0}});
}

static void describe_values(const value_check *check, hf_buf *out) {
    static const char *const forms[NOT_BUILT + 1] = {
        [INTEGER] = "an integer",
        [TEXT] = "a text",
        [CHOICE] = "one of",
        [FLAG] = "true or false",
        [FACTOR] = "a number of at least 1",
        [AGE] = "a number and a unit out of Y M D h m s, such as 7D",
        [REPLICAS] = "a number of at least 1, or a list of node names",
    };
    hf_buf_printf(out, "%s", forms[check->form]);
    for (size_t i = 0; check->choices[i] != NULL; i++) {
        hf_buf_printf(out, "%s %s", i > 0 ? "," : "", check->choices[i]);
    }
    if (check->most == INT64_MAX && check->least >= 0) {
        hf_buf_printf(out, " of at least %" PRId64, check->least);
    } else if (check->most > 0 && check->most < INT64_MAX) {
        hf_buf_printf(out, " of %" PRId64 " to %" PRId64 "%s", check->least, check->most,
                      check->form == TEXT ? " bytes" : "");
    }
}

static bool check_policy_key(const hf_attribute *key, hf_error *error) {
    for (const rule *known = table; known < table + HF_COUNT(table); known++) {
        if ((known->uses & IN_POLICY) == 0 || !hf_span_is(key->name, policy_key(known))) continue;
        if (check_value(&known->value, key) == HF_FLAW_NONE) return true;
        hf_buf values = {0};
        describe_values(&known->value, &values);
        hf_error_set(error, HF_ERR_INVALID, "policy key '%s' must be %.*s", policy_key(known),
                     HF_SPAN_ARG(hf_buf_span(&values)));
        hf_buf_free(&values);
        return false;
    }
    return hf_fail(error, HF_ERR_INVALID, "'%.*s' is not a policy key that holdfast knows",
                   HF_SPAN_ARG(key->name));
}

static hf_attribute policy_value(hf_span definition, rule_id id) {
    hf_attribute given;
    if (hf_attributes_find(definition, policy_key(&table[id]), &given)) return given;
    return (hf_attribute){.kind = HF_KIND_VOID};
}

static bool check_mirror_mode(hf_span definition, hf_error *error) {
    hf_span mode = policy_value(definition, MIRROR_MODE).value;
    hf_kind needed = hf_span_is(mode, "exactly") ? HF_KIND_INTEGER
                     : hf_span_is(mode, "nodes") ? HF_KIND_LIST
                                                 : HF_KIND_VOID;
    return policy_value(definition, MIRRORS).kind == needed ||
           hf_fail(error, HF_ERR_INVALID,
                   "policy key 'ha-params' must be a number with ha-mode exactly, a list of names "
                   "with ha-mode nodes, and absent otherwise");
}

static bool check_replicas(hf_span definition, rule_id id, size_t member_count, hf_error *error) {
    hf_attribute given = policy_value(definition, id);
    int64_t count = replica_count(&given);
    return count <= (int64_t)member_count ||
           hf_fail(error, HF_ERR_INVALID,
                   "policy key '%s' asks for %" PRId64
                   " replicas, but the cluster has %zu member%s",
                   table[id].name, count, member_count, member_count == 1 ? "" : "s");
}

bool hf_rules_check_policy(hf_span definition, size_t member_count, hf_error *error) {
    if (definition.size == 0) return hf_fail(error, HF_ERR_INVALID, "the definition is empty");
    hf_reader keys = hf_reader_of(definition);
    for (hf_attribute key; hf_attributes_next(&keys, &key);) {
        if (!check_policy_key(&key, error)) return false;
    }
    return check_mirror_mode(definition, error) &&
           check_replicas(definition, MIRRORS, member_count, error) &&
           check_replicas(definition, GROUP_SIZE, member_count, error);
}

static hf_attribute declared(hf_span arguments, const rule *known) {
    hf_attribute given;
    if (hf_attributes_find(arguments, known->name, &given)) return given;
    if (known != &table[QUEUE_TYPE]) return (hf_attribute){.kind = HF_KIND_VOID};
    return (hf_attribute){.kind = HF_KIND_TEXT, .value = hf_span_of(known->value.choices[0])};
}

static bool same_value(const rule *known, const hf_attribute *a, const hf_attribute *b) {
    if (known->value.form == FACTOR && hf_number_of(a) == hf_number_of(b)) return true;
    return a->kind == b->kind && hf_span_equal(a->value, b->value);
}

hf_difference hf_rules_compare(hf_subject subject, hf_span received, hf_span current) {
    for (const rule *known = table; known < table + HF_COUNT(table); known++) {
        if ((known->uses & COMPARED) == 0 || (known->subjects & subject) == 0) continue;
        hf_difference found = {known->name, declared(received, known), declared(current, known)};
        if (!same_value(known, &found.received, &found.current)) return found;
    }
    return (hf_difference){.name = NULL};
}
