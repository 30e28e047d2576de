/* The delivery ledger against a plain array with one entry per tag. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "amqp/ledger.h"
#include "amqp/limits.h"
#include "sim/random.h"

typedef enum {
    GONE,
    UNACKED,
    STAGED,
} fate;

typedef struct {
    fate expected, reported;
    uint64_t log_id;
} entry;

/* A delivery's offset is its tag, so that a report names its entries. */
typedef struct {
    amqp_ledger ledger;
    amqp_ledger_visitor visitor;
    fate visit_means;
    entry *entries;
    uint64_t last_tag;
} twins;

static void visit(amqp_ledger_visitor *visitor, amqp_consumer *consumer, hf_held held) {
    twins *both = HF_CONTAINER(visitor, twins, visitor);
    assert_null(consumer);
    for (entry *at = &both->entries[held.offset]; held.count-- > 0; at++) {
        assert_int_equal(at->log_id, held.log_id);
        assert_true(at->reported != GONE && at->reported != both->visit_means);
        at->reported = both->visit_means;
    }
}

static twins twins_for(uint64_t tag_count) {
    return (twins){.visitor = {visit}, .entries = hf_alloc((tag_count + 2) * sizeof(entry))};
}

static void twins_free(twins *both) {
    assert_int_equal(both->ledger.count, 0);
    amqp_ledger_trim(&both->ledger);
    free(both->entries);
}

static void deliver(twins *both, uint64_t log_id) {
    uint64_t tag = ++both->last_tag;
    both->entries[tag] = (entry){UNACKED, UNACKED, log_id};
    amqp_ledger_add(&both->ledger, tag, NULL, HF_NEVER,
                    &(hf_delivery){.log_id = log_id, .offset = tag});
}

static void acknowledge(twins *both, amqp_tags tags, fate into) {
    bool everything = tags.multiple && tags.tag == 0;
    bool known = everything || both->entries[tags.tag].expected == UNACKED;
    uint64_t last = everything ? both->last_tag : tags.tag;
    for (uint64_t tag = tags.multiple ? 1 : last; known && tag <= last; tag++) {
        if (both->entries[tag].expected == UNACKED) both->entries[tag].expected = into;
    }
    both->visit_means = into;
    assert_int_equal((into == STAGED ? amqp_ledger_stage : amqp_ledger_take)(&both->ledger, tags,
                                                                             &both->visitor),
                     known);
}

static void end_transaction(twins *both, fate into) {
    for (entry *at = both->entries; at <= &both->entries[both->last_tag]; at++) {
        if (at->expected != STAGED) continue;
        at->expected = into;
        if (into == UNACKED) at->reported = UNACKED;
    }
    both->visit_means = GONE;
    if (into == GONE) {
        amqp_ledger_commit(&both->ledger, &both->visitor);
    } else {
        amqp_ledger_rollback(&both->ledger);
    }
}

static void assert_agreement(const twins *both) {
    uint64_t count = 0;
    for (const entry *at = both->entries; at <= &both->entries[both->last_tag]; at++) {
        if (at->reported != at->expected) fail_msg("tag %td", at - both->entries);
        count += at->expected != GONE;
    }
    assert_int_equal(both->ledger.count, count);
}

static void random_step(twins *both, sim_random *random) {
    uint64_t choice = sim_below(random, 20);
    if (choice < 4) {
        uint64_t log_id = sim_below(random, 2);
        for (uint64_t left = sim_magnitude(random, 7); left > 0; left--) deliver(both, log_id);
    } else if (choice == 4) {
        both->last_tag++; /* A delivery that needs no acknowledgement. */
    } else if (choice == 6) {
        amqp_ledger_stamp(&both->ledger, both->last_tag);
    } else if (choice == 5) {
        end_transaction(both, sim_one_in(random, 2) ? GONE : UNACKED);
    } else {
        uint64_t back = hf_min(sim_magnitude(random, 9) - 1, both->last_tag + 1);
        amqp_tags tags = {both->last_tag + 1 - back, sim_one_in(random, 12)};
        acknowledge(both, tags, sim_one_in(random, 2) ? GONE : STAGED);
    }
}

static void agrees_with_the_array(void **state) {
    (void)state;
    const uint64_t steps = 600;
    for (uint64_t seed = 0; seed < 100; seed++) {
        sim_random random = sim_random_of(seed);
        twins both = twins_for(steps * 128);
        for (uint64_t step = 0; step < steps; step++) {
            random_step(&both, &random);
            assert_agreement(&both);
        }
        end_transaction(&both, UNACKED);
        acknowledge(&both, AMQP_ALL_TAGS, GONE);
        assert_agreement(&both);
        twins_free(&both);
    }
}

/* Work that grew with the square of the count would take this test hours. */
static void any_order_is_quick_with_a_run_per_delivery(void **state) {
    (void)state;
    const uint64_t count = AMQP_UNACKED_MAX;
    const uint64_t strides[] = {1, count - 1, 7919};
    for (size_t i = 0; i < HF_COUNT(strides); i++) {
        twins both = twins_for(count);
        for (uint64_t n = 0; n < count; n++) deliver(&both, n % 2);
        for (uint64_t n = 0; n < count; n++) {
            acknowledge(&both, (amqp_tags){1 + n * strides[i] % count, false}, GONE);
        }
        assert_agreement(&both);
        twins_free(&both);
    }
}

static void one_old_delivery_does_not_pin_memory(void **state) {
    (void)state;
    const uint64_t count = 100000;
    twins both = twins_for(count);
    deliver(&both, 0);
    while (both.last_tag < count) {
        deliver(&both, 1);
        acknowledge(&both, (amqp_tags){both.last_tag, false}, GONE);
    }
    assert_in_range(both.ledger.runs.capacity, 1, 8);
    acknowledge(&both, (amqp_tags){1, false}, GONE);
    twins_free(&both);
}

typedef struct {
    amqp_ledger_visitor visitor;
    uint64_t next_offset;
} every_fourth;

static void expect_every_fourth(amqp_ledger_visitor *visitor, amqp_consumer *consumer,
                                hf_held held) {
    (void)consumer;
    every_fourth *expected = HF_CONTAINER(visitor, every_fourth, visitor);
    assert_int_equal(held.offset, expected->next_offset);
    assert_int_equal(held.count, 1);
    expected->next_offset += 4;
}

static void a_consumer_that_takes_turns_shares_runs(void **state) {
    (void)state;
    amqp_ledger ledger = {0};
    for (uint64_t tag = 1; tag <= 640; tag++) {
        amqp_ledger_add(&ledger, tag, NULL, HF_NEVER, &(hf_delivery){.offset = 4 * tag});
    }
    assert_int_equal(ledger.runs.count, 10);
    every_fourth expected = {{expect_every_fourth}, 4};
    assert_true(amqp_ledger_take(&ledger, (amqp_tags){100, true}, &expected.visitor));
    assert_true(amqp_ledger_take(&ledger, (amqp_tags){101, false}, &expected.visitor));
    assert_true(amqp_ledger_take(&ledger, AMQP_ALL_TAGS, &expected.visitor));
    assert_int_equal(expected.next_offset, 4 * 641);
    amqp_ledger_trim(&ledger);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_array),
        cmocka_unit_test(a_consumer_that_takes_turns_shares_runs),
        cmocka_unit_test(any_order_is_quick_with_a_run_per_delivery),
        cmocka_unit_test(one_old_delivery_does_not_pin_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
