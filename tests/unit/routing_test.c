/* Topic and headers exchanges against naive matchers, while bindings come and go. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/log.h"
#include "sim/node.h"

enum {
    QUEUES = 12,
    BINDINGS = 24,
    WORDS_MAX = 6,
};

static const char *const words[] = {"a", "b", "", "#", "*", "a*", "#b"};
static const char *const header_names[] = {"a", "b", "c", "x-d"};
static const char *const modes[] = {NULL, "all", "any", "all-with-x", "any-with-x"};
/* Value 0 stands for a missing header, and 1 for a void one. */
static const struct {
    hf_kind kind;
    hf_span bytes;
} values[] = {
    {0},
    {HF_KIND_VOID, {0}},
    {HF_KIND_INTEGER, {(const uint8_t *)"\0\0\0\0\0\0\0\1", 8}},
    {HF_KIND_TIME, {(const uint8_t *)"\0\0\0\0\0\0\0\1", 8}},
    {HF_KIND_TEXT, {(const uint8_t *)"1", 1}},
    {HF_KIND_TEXT, {0}},
};

/* What a binding asks for, or what a message has. Bytes only, so that memcmp compares two. */
typedef struct {
    uint8_t word_count, words[WORDS_MAX];
    uint8_t mode, headers[HF_COUNT(header_names)];
    uint8_t queue;
    bool bound;
} terms;

typedef struct {
    sim_node node;
    sim_random random;
    hf_session *session;
    hf_waiter waiter;
    bool by_headers;
    terms bindings[BINDINGS];
    hf_buf key, attributes, envelope;
} rig;

static bool words_match(const terms *pattern, size_t at, const terms *key, size_t from) {
    if (at == pattern->word_count) return from == key->word_count;
    const char *word = words[pattern->words[at]];
    if (strcmp(word, "#") == 0) {
        return words_match(pattern, at + 1, key, from) ||
               (from < key->word_count && words_match(pattern, at, key, from + 1));
    }
    return from < key->word_count &&
           (strcmp(word, "*") == 0 || pattern->words[at] == key->words[from]) &&
           words_match(pattern, at + 1, key, from + 1);
}

static bool headers_match(const terms *binding, const terms *message) {
    const char *mode = binding->mode > 0 ? modes[binding->mode] : "all";
    size_t asked = 0;
    size_t met = 0;
    for (size_t i = 0; i < HF_COUNT(header_names); i++) {
        bool ignored = header_names[i][0] == 'x' && strstr(mode, "with-x") == NULL;
        if (binding->headers[i] == 0 || ignored) continue;
        asked++;
        met += binding->headers[i] == 1 ? message->headers[i] != 0
                                        : message->headers[i] == binding->headers[i];
    }
    return strncmp(mode, "all", 3) == 0 ? met == asked : met > 0;
}

static terms draw(rig *r) {
    terms drawn = {.queue = (uint8_t)sim_below(&r->random, QUEUES)};
    if (r->by_headers) {
        drawn.mode = (uint8_t)sim_below(&r->random, HF_COUNT(modes));
        for (size_t i = 0; i < HF_COUNT(header_names); i++) {
            if (sim_one_in(&r->random, 3)) continue;
            drawn.headers[i] = (uint8_t)sim_below(&r->random, HF_COUNT(values));
        }
        return drawn;
    }
    drawn.word_count = (uint8_t)sim_below(&r->random, WORDS_MAX + 1);
    for (size_t i = 0; i < drawn.word_count; i++) {
        size_t choices = sim_one_in(&r->random, 8) ? HF_COUNT(words) : 5;
        drawn.words[i] = (uint8_t)sim_below(&r->random, choices);
    }
    /* One empty word is written as no words are. */
    if (drawn.word_count == 1 && words[drawn.words[0]][0] == '\0') drawn.words[0] = 0;
    return drawn;
}

static void encode(rig *r, const terms *from) {
    r->key.size = r->attributes.size = 0;
    for (size_t i = 0; i < from->word_count; i++) {
        hf_buf_printf(&r->key, "%s%s", i > 0 ? "." : "", words[from->words[i]]);
    }
    if (from->mode > 0) {
        hf_attribute mode = {hf_span_of("x-match"), HF_KIND_TEXT, hf_span_of(modes[from->mode])};
        hf_attributes_add(&r->attributes, &mode);
    }
    for (size_t i = 0; i < HF_COUNT(header_names); i++) {
        size_t value = from->headers[i];
        hf_attribute header = {hf_span_of(header_names[i]), values[value].kind,
                               values[value].bytes};
        if (value > 0) hf_attributes_add(&r->attributes, &header);
    }
    hf_attributes_sort(&r->attributes);
}

static void ignore_wake(hf_waiter *waiter) {
    (void)waiter;
}

static hf_exchange *exchange_of(const rig *r) {
    return hf_exchange_find(r->session, hf_span_of(r->by_headers ? "amq.headers" : "amq.topic"));
}

static hf_binding_spec spec_of(rig *r, const terms *binding) {
    encode(r, binding);
    hf_binding_spec spec = {.source = exchange_of(r),
                            .key = hf_buf_span(&r->key),
                            .arguments = hf_buf_span(&r->attributes)};
    hf_span name = {&binding->queue, 1};
    assert_int_equal(hf_queue_find(r->session, name, &r->waiter, &spec.queue), HF_DONE);
    return spec;
}

static void change_a_binding(rig *r) {
    terms *slot = &r->bindings[sim_below(&r->random, BINDINGS)];
    if (slot->bound) {
        terms gone = *slot;
        hf_binding_spec spec = spec_of(r, &gone);
        hf_unbind(&spec);
        for (size_t i = 0; i < BINDINGS; i++) {
            if (memcmp(&r->bindings[i], &gone, sizeof gone) == 0) r->bindings[i].bound = false;
        }
    } else {
        *slot = draw(r);
        slot->bound = true;
        hf_binding_spec spec = spec_of(r, slot);
        hf_bind(&spec, &r->waiter);
    }
    sim_node_settle(&r->node);
}

/* Returns the number of targets. */
static size_t check_a_message(rig *r) {
    terms message = draw(r);
    size_t expected[QUEUES] = {0};
    for (size_t i = 0; i < BINDINGS; i++) {
        const terms *binding = &r->bindings[i];
        if (!binding->bound) continue;
        expected[binding->queue] |=
            r->by_headers ? headers_match(binding, &message) : words_match(binding, 0, &message, 0);
    }
    encode(r, &message);
    hf_span key = hf_buf_span(&r->key);
    sim_envelope_write(&(sim_envelope){.key = key, .headers = hf_buf_span(&r->attributes)},
                       &r->envelope);
    hf_publication publication = {
        .message = {.encoding = HF_ENCODING_AMQP, .envelope = hf_buf_span(&r->envelope)},
        .keys = &key,
        .key_count = 1,
        .ttl_ms = HF_NEVER,
    };
    hf_targets targets = hf_route(exchange_of(r), &publication);
    size_t found[QUEUES] = {0};
    for (size_t i = 0; i < targets.count; i++) {
        found[hf_queue_describe(targets.items[i].queue).spec.name.data[0]]++;
    }
    assert_memory_equal(found, expected, sizeof found);
    return targets.count;
}

static void start(rig *r) {
    hf_error error;
    assert_true(sim_node_start(&r->node, &error));
    r->session = hf_session_open(r->node.broker, hf_span_of("/"));
}

static void stop(rig *r) {
    hf_session_close(r->session);
    sim_node_stop(&r->node);
}

static void check_exchange(bool by_headers) {
    rig r = {.random = sim_random_of(1), .waiter = {.wake = ignore_wake}, .by_headers = by_headers};
    sim_node_init(&r.node, 1);
    start(&r);
    for (size_t i = 0; i < QUEUES; i++) {
        uint8_t name = (uint8_t)i;
        hf_queue_create(r.session, &(hf_queue_spec){.name = {&name, 1}, .durable = true},
                        &r.waiter);
        sim_node_settle(&r.node);
    }
    size_t message_count = 0;
    size_t target_count = 0;
    for (int round = 1; round <= 2000; round++) {
        change_a_binding(&r);
        for (int i = 0; i < 20; i++, message_count++) target_count += check_a_message(&r);
        if (round % 100 == 0) {
            stop(&r);
            start(&r);
        }
    }
    /* Both outcomes were common. */
    assert_in_range(target_count, message_count / 2, message_count * QUEUES / 2);
    stop(&r);
    sim_node_free(&r.node);
    hf_buf_free(&r.key);
    hf_buf_free(&r.attributes);
    hf_buf_free(&r.envelope);
}

static void topics_match_word_by_word(void **state) {
    (void)state;
    check_exchange(false);
}

static void headers_match_by_kind_and_value(void **state) {
    (void)state;
    check_exchange(true);
}

int main(void) {
    hf_log_set_level(HF_LOG_ERROR);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(topics_match_word_by_word),
        cmocka_unit_test(headers_match_by_kind_and_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
