/* rules.h: what arguments and policies ask of a queue or an exchange. One table knows each rule's
 * name, values and subjects. The argument `x-NAME` is `NAME` in a policy. */
#pragma once

#include "base/error.h"
#include "broker/codec.h"

#define HF_NEVER UINT64_MAX
#define HF_UNLIMITED UINT64_MAX
#define HF_YEAR_MS (UINT64_C(365) * 24 * 60 * 60 * 1000)
/* No time in the rules is longer, so adding one to the clock is safe. */
#define HF_DURATION_MAX_MS (1000 * HF_YEAR_MS)
/* RabbitMQ's bound on a time to live and on a queue's expiry. */
#define HF_TTL_MAX_MS (10 * HF_YEAR_MS)

typedef enum {
    HF_ON_CLASSIC = 1 << 0,
    HF_ON_QUORUM = 1 << 1,
    HF_ON_STREAM = 1 << 2,
    HF_ON_QUEUE = HF_ON_CLASSIC | HF_ON_QUORUM | HF_ON_STREAM,
    HF_ON_EXCHANGE = 1 << 3,
    HF_ON_CONSUMER = 1 << 4,
} hf_subject;

typedef enum {
    HF_OVERFLOW_DROP_HEAD,
    HF_OVERFLOW_REFUSE,
    HF_OVERFLOW_REFUSE_AND_DEAD_LETTER,
} hf_overflow;

/* The spans borrow from the arguments and the policy; one whose `data` is NULL is not set. */
typedef struct {
    hf_subject subject; /* A queue's type. */
    hf_overflow overflow;
    uint64_t ttl_ms;                /* HF_NEVER by default. A stream's is its greatest age. */
    uint64_t expires_ms;            /* HF_NEVER by default. */
    uint64_t length_max, bytes_max; /* HF_UNLIMITED by default. */
    hf_span dead_letter_exchange, dead_letter_key;
    uint8_t priority_max; /* 0 for none. A quorum queue without it has two levels, served 2:1. */
    bool single_active;
    uint64_t consumer_timeout_ms; /* 0 when not set. */

    uint64_t delivery_limit; /* N allows N + 1 deliveries. 20 on quorum, else HF_UNLIMITED. */
    uint64_t retry_min_ms;   /* 0 for no back-off. */
    uint64_t retry_max_ms;
    double retry_multiplier;

    uint64_t deduplication_ms; /* The window. 0 on a queue that does not deduplicate. */
    hf_span ordering_key;      /* A header's name. */
    uint64_t replay_window_ms; /* 0 for none. */

    /* Of exchanges, as is `deduplication_ms`. */
    hf_span alternate_exchange;
    hf_span hash_field; /* What a hash exchange hashes in place of the key. */
    hf_field_place hash_place;
} hf_rules;

/* HF_ON_CLASSIC, HF_ON_QUORUM or HF_ON_STREAM. */
hf_subject hf_queue_type_of(hf_span arguments);

/* Both are attributes. A value that would not pass the checks counts as absent. */
hf_rules hf_rules_resolve(hf_subject subject, hf_span arguments, hf_span policy);

/* False, with HF_ERR_INVALID, for an empty definition, an unknown key, a bad value, or a wish for
 * more replicas than `member_count`. */
bool hf_rules_check_policy(hf_span definition, size_t member_count, hf_error *error);

typedef enum {
    HF_FLAW_NONE,
    HF_FLAW_SUBJECT, /* It is for another type of queue. */
    HF_FLAW_NOT_BUILT,
    HF_FLAW_NOT_INTEGER,
    HF_FLAW_KIND, /* Of the wrong kind, where more than an integer would do. */
    HF_FLAW_TOO_SMALL,
    HF_FLAW_TOO_LARGE,
    HF_FLAW_VALUE,
    HF_FLAW_ALONE,    /* It needs `other`. */
    HF_FLAW_CONFLICT, /* It cannot go with `other`, or not with that value of it. */
} hf_flaw;

typedef struct {
    hf_flaw flaw;
    const char *name, *other;
    hf_attribute given;
} hf_objection;

/* The first objection to a known argument, if any. Unknown ones are stored and have no effect. */
hf_objection hf_rules_check_arguments(hf_subject subject, hf_span arguments);

/* An absent argument reads as its default, or as void. */
typedef struct {
    const char *name; /* NULL when there is no difference. */
    hf_attribute received, current;
} hf_difference;

/* The first argument that a redeclare had to repeat and did not. */
hf_difference hf_rules_compare(hf_subject subject, hf_span received, hf_span current);

/* NAN for what is no number. */
double hf_number_of(const hf_attribute *given);
/* Reads a positive number and a unit out of Y M D h m s. */
bool hf_age_parse(hf_span text, uint64_t *age_ms);
/* Reads digits and nothing else. What is too large gives UINT64_MAX. */
bool hf_decimal_parse(hf_span text, uint64_t *number);
