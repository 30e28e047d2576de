/* Shelves against a plain array, with few tags and with far more than are searched one by one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "broker/shelves.h"

enum {
    OFFSETS = 3000,
    STEPS = 6000,
};

static uint64_t draw(uint64_t *seed, uint64_t bound) {
    return hf_mix(++*seed) % bound;
}

static void assert_same(const hf_shelves *shelves, const uint64_t *model) {
    uint64_t count = 0;
    for (uint64_t offset = 0; offset < OFFSETS; offset++) {
        assert_int_equal(hf_shelves_value(shelves, offset), model[offset]);
        count += model[offset] != 0;
    }
    assert_int_equal(hf_shelves_count(shelves, HF_SHELF_FAILED), count);
    HF_SHELVES_EACH (shelf, shelves) {
        assert_true(shelf->offsets.size > 0);
        HF_SHELVES_EACH (other, shelves)
            assert_true(other == shelf || other->tag.value != shelf->tag.value);
    }
}

static void follow_the_model(uint64_t tag_count) {
    uint64_t model[OFFSETS] = {0};
    uint64_t seed = tag_count;
    hf_shelves shelves = {0};
    for (size_t step = 0; step < STEPS; step++) {
        uint64_t value = draw(&seed, 4) == 0 ? 0 : 1 + draw(&seed, tag_count);
        uint64_t length_max = draw(&seed, 300) == 0 ? OFFSETS : 8;
        hf_ranges offsets = {0};
        for (uint64_t runs = 1 + draw(&seed, 3); runs > 0; runs--) {
            hf_range run = {.first = draw(&seed, OFFSETS)};
            run.end = hf_min(run.first + 1 + draw(&seed, length_max), OFFSETS);
            hf_ranges_add(&offsets, run);
            for (uint64_t offset = run.first; offset < run.end; offset++) model[offset] = value;
        }
        if (value == 0) {
            hf_shelves_remove(&shelves, &offsets);
        } else {
            hf_shelves_put(&shelves, (hf_shelf_tag){HF_SHELF_FAILED, value, 0}, &offsets);
        }
        hf_ranges_clear(&offsets);
        if (step % 100 == 0) assert_same(&shelves, model);
    }
    hf_ranges all = hf_ranges_of((hf_range){0, OFFSETS});
    hf_shelves_remove(&shelves, &all);
    assert_null(shelves.slots.items);
    assert_null(shelves.index);
}

static void each_offset_is_on_the_shelf_it_was_last_put_on(void **state) {
    (void)state;
    static const uint64_t tag_counts[] = {1, 5, 41, 60, 2000};
    for (size_t i = 0; i < HF_COUNT(tag_counts); i++) follow_the_model(tag_counts[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_offset_is_on_the_shelf_it_was_last_put_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
