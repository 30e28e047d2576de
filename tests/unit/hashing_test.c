/* The consistent-hash exchange's shares, and which keys move when its bindings change. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "broker/hashing.h"

enum {
    KEYS = 20000,
    TOLERANCE = KEYS / 50,
};

typedef struct {
    uint8_t owners[KEYS];
} spread;

/* `bindings` is pairs of a queue's one-letter name and a one-digit weight. */
static spread spread_over(const char *bindings) {
    hf_exchange *exchange = hf_alloc(sizeof *exchange);
    for (const uint8_t *pair = (const uint8_t *)bindings; *pair != '\0'; pair += 2) {
        hf_binding *binding = hf_alloc(sizeof *binding);
        binding->queue = hf_alloc(sizeof *binding->queue);
        binding->queue->spec.name = (hf_span){pair, 1};
        binding->pattern.key = (hf_span){pair + 1, 1};
        hf_list_push(&exchange->outbound, &binding->outbound);
    }
    spread result;
    for (uint32_t key = 0; key < KEYS; key++) {
        uint8_t bytes[sizeof key];
        hf_put_u32(bytes, key);
        const hf_binding *chosen = hf_hash_choose(exchange, (hf_span){bytes, sizeof bytes});
        result.owners[key] = chosen != NULL ? chosen->queue->spec.name.data[0] : 0;
    }
    for (hf_link *link; (link = hf_list_pop(&exchange->outbound)) != NULL;) {
        hf_binding *binding = HF_CONTAINER(link, hf_binding, outbound);
        free(binding->queue);
        free(binding);
    }
    free(exchange);
    return result;
}

static size_t share_of(const spread *keys, uint8_t owner) {
    size_t count = 0;
    for (size_t key = 0; key < KEYS; key++) count += keys->owners[key] == owner;
    return count;
}

static void shares_follow_the_weights(void **state) {
    (void)state;
    spread keys = spread_over("a1b2c7");
    assert_in_range(share_of(&keys, 'a'), KEYS / 10 - TOLERANCE, KEYS / 10 + TOLERANCE);
    assert_in_range(share_of(&keys, 'b'), KEYS / 5 - TOLERANCE, KEYS / 5 + TOLERANCE);
    assert_int_equal(share_of(&keys, 0), 0);
    keys = spread_over("");
    assert_int_equal(share_of(&keys, 0), KEYS);
}

static void only_names_and_the_heaviest_binding_count(void **state) {
    (void)state;
    spread keys = spread_over("a1b2c7");
    spread same = spread_over("c7b1a1d0b2ex");
    assert_memory_equal(keys.owners, same.owners, KEYS);
}

static void a_change_moves_only_the_keys_of_its_destination(void **state) {
    (void)state;
    spread before = spread_over("a1b2c3");
    const char *const changes[] = {"a1b2", "a1b2c1", "a1b2c9"};
    for (size_t i = 0; i < HF_COUNT(changes); i++) {
        spread after = spread_over(changes[i]);
        assert_int_not_equal(share_of(&before, 'c'), share_of(&after, 'c'));
        for (size_t key = 0; key < KEYS; key++) {
            uint8_t was = before.owners[key];
            uint8_t is = after.owners[key];
            assert_true(was == is || was == 'c' || is == 'c');
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_follow_the_weights),
        cmocka_unit_test(only_names_and_the_heaviest_binding_count),
        cmocka_unit_test(a_change_moves_only_the_keys_of_its_destination),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
