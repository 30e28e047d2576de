/* hf_ranges against a plain array of flags. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/ranges.h"
#include "sim/random.h"

enum {
    SPAN = 4096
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
        /* Neighbours are joined, or memory would not follow the number of gaps. */
        assert_true(range.first == both->base || !flags[range.first - both->base - 1]);
        for (uint64_t number = range.first; number < range.end; number++) {
            flags[number - both->base] = true;
            count++;
        }
    }
    assert_memory_equal(flags, both->flags, sizeof flags);
    assert_int_equal(both->set.size, count);
}

static void random_changes_match_the_flags(void **state) {
    (void)state;
    static const uint64_t bases[] = {0, (uint64_t)1 << 32, UINT64_MAX - SPAN};
    size_t most_pages = 0;
    for (uint64_t seed = 0; seed < 24; seed++) {
        sim_random random = sim_random_of(seed);
        twins both = {.base = bases[seed % HF_COUNT(bases)]};
        for (int step = 0; step < 4000; step++) {
            /* Short ranges fill many pages, and a rare long one sweeps across them. */
            size_t size = sim_below(&random, sim_one_in(&random, 400) ? SPAN : 2 + seed / 4);
            size_t first = sim_below(&random, SPAN);
            size_t end = hf_min(first + size, SPAN);
            change(&both, first, end, sim_one_in(&random, 2));
            assert_same_near(&both, first - hf_min(first, 3), hf_min(end + 3, SPAN));
            if (step % 50 == 0) assert_same(&both);
            most_pages = hf_max(most_pages, both.set.pages.count);
        }
        assert_same(&both);
        hf_ranges_clear(&both.set);
    }
    assert_true(most_pages > 4);
}

static void filling_every_gap_leaves_one_range(void **state) {
    (void)state;
    twins both = {0};
    for (size_t i = 0; i < SPAN; i += 2) change(&both, i, i + 1, true);
    for (size_t i = 1; i < SPAN; i += 2) change(&both, SPAN - i, SPAN - i + 1, true);
    assert_same(&both);
    assert_int_equal(both.set.pages.count, 1);
    assert_int_equal(both.set.pages.items[0].count, 1);

    change(&both, 0, SPAN, false);
    assert_same(&both);
    assert_int_equal(both.set.pages.count, 0);
    hf_ranges_clear(&both.set);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_match_the_flags),
        cmocka_unit_test(filling_every_gap_leaves_one_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
