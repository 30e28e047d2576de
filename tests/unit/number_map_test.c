/* hf_number_map against a plain array of values. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/number_map.h"
#include "sim/random.h"

enum {
    KEYS_MAX = 4096
};

static uint64_t key_of(size_t index) {
    return index % 2 == 0 ? index : UINT64_MAX - index / 2;
}

static void assert_same(const hf_number_map *map, const uint64_t values[KEYS_MAX]) {
    size_t count = 0;
    for (size_t i = 0; i < KEYS_MAX; i++) {
        assert_int_equal(hf_number_map_get(map, key_of(i)), values[i]);
        count += values[i] != 0;
    }
    assert_int_equal(map->count, count);
    for (size_t i = 0; i < map->capacity; i++) count -= map->slots[i].value != 0;
    assert_int_equal(count, 0);
}

static void random_changes_match_the_array(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed <= 12; seed++) {
        sim_random random = sim_random_of(seed);
        hf_number_map map = {0};
        uint64_t values[KEYS_MAX] = {0};
        for (int step = 0; step < 40000; step++) {
            size_t index = sim_below(&random, (uint64_t)1 << seed);
            bool filling = step / 10000 % 2 == 0;
            if (sim_one_in(&random, 30) == filling) {
                assert_int_equal(hf_number_map_take(&map, key_of(index)), values[index]);
                values[index] = 0;
            } else {
                values[index] = sim_next(&random) | 1;
                hf_number_map_set(&map, key_of(index), values[index]);
            }
            if (step % 1000 == 999) assert_same(&map, values);
        }
        hf_number_map_clear(&map);
        assert_int_equal(hf_number_map_get(&map, 0), 0);
    }
}

static void memory_follows_the_count(void **state) {
    (void)state;
    hf_number_map map = {0};
    for (uint64_t key = 0; key < 100000; key++) {
        hf_number_map_set(&map, key, 1);
        assert_true(map.capacity <= 8 + 2 * map.count);
    }
    for (uint64_t key = 0; key < 100000; key++) {
        assert_int_equal(hf_number_map_take(&map, key), 1);
        assert_true(map.capacity <= 8 + 8 * map.count);
    }
    hf_number_map_clear(&map);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_match_the_array),
        cmocka_unit_test(memory_follows_the_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
