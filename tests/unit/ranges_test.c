/* hf_ranges against a plain array of flags. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/ranges.h"
#include "sim/random.h"

enum {
    SPAN = 40000, /* Ten windows. */
};

typedef struct {
    hf_ranges set;
    uint64_t base; /* The number of flag 0. */
    bool flags[SPAN];
} twins;

static void change(twins *both, size_t first, size_t end, bool member) {
    hf_range range = {both->base + first, both->base + end};
    (member ? hf_ranges_add : hf_ranges_remove)(&both->set, range);
    for (size_t i = first; i < end; i++) both->flags[i] = member;
}

static void assert_same_near(const twins *both, size_t first, size_t end) {
    uint64_t count = 0;
    for (size_t i = first; i < end; i++) count += both->flags[i];
    hf_range range = {both->base + first, both->base + end};
    assert_int_equal(hf_ranges_count_within(&both->set, range), count);
    assert_int_equal(hf_ranges_has(&both->set, range.first), both->flags[first]);

    while (first < SPAN && !both->flags[first]) first++;
    for (end = first; end < SPAN && both->flags[end];) end++;
    hf_range next = hf_ranges_next(&both->set, range.first);
    assert_int_equal(next.end - next.first, end - first);
    if (first < SPAN) assert_int_equal(next.first, both->base + first);
}

static void assert_same(const twins *both) {
    bool flags[SPAN] = {0};
    uint64_t count = 0;
    HF_RANGES_EACH (range, &both->set) {
        assert_true(range.first >= both->base && range.end <= both->base + SPAN);
        /* A run is never cut short. */
        assert_true(range.first == both->base || !flags[range.first - both->base - 1]);
        for (uint64_t number = range.first; number < range.end; number++) {
            flags[number - both->base] = true;
            count++;
        }
    }
    assert_memory_equal(flags, both->flags, sizeof flags);
    assert_int_equal(both->set.size, count);
}

static size_t encoded_size(const hf_ranges *set) {
    hf_buf bytes = {0};
    hf_ranges_encode(set, &bytes);
    size_t size = bytes.size;
    hf_buf_free(&bytes);
    return size;
}

static void change_at_random(twins *both, uint64_t seed, int steps) {
    sim_random random = sim_random_of(seed);
    for (int step = 0; step < steps; step++) {
        /* Short ranges crowd the low windows, and a rare long one sweeps across them. */
        size_t size = sim_below(&random, sim_one_in(&random, 400) ? SPAN / 2 : 2 + seed % 24 * 4);
        size_t first = sim_below(&random, sim_one_in(&random, 2) ? SPAN : SPAN / 4);
        size_t end = hf_min(first + size, SPAN);
        change(both, first, end, sim_one_in(&random, 2));
        assert_same_near(both, first - hf_min(first, 3), hf_min(end + 3, SPAN));
        if (step % 200 == 0) assert_same(both);
    }
    assert_same(both);
}

static uint64_t base_of(uint64_t seed) {
    static const uint64_t bases[] = {0, ((uint64_t)1 << 32) - 77, UINT64_MAX - SPAN};
    return bases[seed % HF_COUNT(bases)];
}

static void random_changes_match_the_flags(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        twins both = {.base = base_of(seed)};
        change_at_random(&both, seed, 3000);
        hf_ranges_clear(&both.set);
    }
}

static void one_or_two_runs_match_the_flags(void **state) {
    (void)state;
    sim_random random = sim_random_of(1);
    twins both = {0};
    for (int step = 0; step < 1000; step++) {
        size_t first = sim_below(&random, 8);
        size_t end = sim_between(&random, first, 8);
        change(&both, first, end, sim_one_in(&random, 2));
        assert_same(&both);
        hf_range run = hf_ranges_next(&both.set, 0);
        assert_int_equal(both.set.scatter == NULL, run.end - run.first == both.set.size);
    }
    hf_ranges_clear(&both.set);
}

static void whole_sets_are_added_removed_and_decoded(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 27; seed++) {
        twins both = {.base = base_of(seed / 3)};
        twins others = both;
        change_at_random(&both, seed + 100, (int)(seed % 4) * 300);
        change_at_random(&others, seed, 1000);
        bool member = seed % 3 != 0;
        for (size_t i = 0; i < SPAN; i++) both.flags[i] = others.flags[i] ? member : both.flags[i];
        if (seed % 3 == 2) {
            hf_buf bytes = {0};
            hf_ranges_encode(&others.set, &bytes);
            hf_reader reader = hf_reader_of(hf_buf_span(&bytes));
            hf_ranges_decode(&reader, &both.set);
            assert_true(hf_reader_finished(&reader));
            hf_buf_free(&bytes);
        } else {
            (member ? hf_ranges_add_all : hf_ranges_remove_all)(&both.set, &others.set);
        }
        assert_same(&both);
        assert_same_near(&both, 0, SPAN);
        hf_ranges_clear(&both.set);
        hf_ranges_clear(&others.set);
    }
}

static void damaged_bytes_fail_or_give_a_sound_set(void **state) {
    (void)state;
    twins both = {0};
    change_at_random(&both, 0, 600);
    hf_buf bytes = {0};
    hf_ranges_encode(&both.set, &bytes);
    for (size_t i = 0; i < bytes.size; i += 3) {
        hf_ranges set = {0};
        hf_reader reader = hf_reader_of((hf_span){bytes.data, i});
        hf_ranges_decode(&reader, &set);
        assert_true(reader.failed);

        bytes.data[i] ^= 0xff;
        reader = hf_reader_of(hf_buf_span(&bytes));
        hf_ranges_decode(&reader, &set);
        bytes.data[i] ^= 0xff;
        assert_int_equal(hf_ranges_count_within(&set, (hf_range){0, UINT64_MAX}), set.size);
        hf_ranges_clear(&set);
    }
    hf_buf_free(&bytes);
    hf_ranges_clear(&both.set);
}

static void filling_every_gap_leaves_one_range(void **state) {
    (void)state;
    twins both = {0};
    for (size_t i = 0; i < SPAN; i += 2) change(&both, i, i + 1, true);
    for (size_t i = 1; i < SPAN; i += 2) change(&both, SPAN - i, SPAN - i + 1, true);
    assert_same(&both);
    assert_null(both.set.scatter);
}

static void the_cost_is_the_lesser_of_runs_and_bits(void **state) {
    (void)state;
    const uint64_t span = 2000000;
    sim_random random = sim_random_of(2);
    hf_ranges set = {0};
    hf_ranges_add(&set, (hf_range){0, span});
    for (uint64_t holes = 1; holes <= span / 8; holes++) {
        uint64_t number = sim_below(&random, span);
        hf_ranges_remove(&set, (hf_range){number, number + 1});
        if (holes % 5000 == 0) assert_true(encoded_size(&set) < hf_min(17 * holes, span / 7));
    }
    for (uint64_t first = 0; first < span; first += 4096) {
        hf_ranges_remove(&set, (hf_range){first + 1, first + 4096});
    }
    assert_true(encoded_size(&set) < 17 * span / 4096);
    hf_ranges_clear(&set);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_match_the_flags),
        cmocka_unit_test(one_or_two_runs_match_the_flags),
        cmocka_unit_test(whole_sets_are_added_removed_and_decoded),
        cmocka_unit_test(damaged_bytes_fail_or_give_a_sound_set),
        cmocka_unit_test(filling_every_gap_leaves_one_range),
        cmocka_unit_test(the_cost_is_the_lesser_of_runs_and_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
