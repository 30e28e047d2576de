/* A window with many runs is a bitmap, and all else is in the list, which never reaches into such
 * a window. Stored:
 *
 *   count u32 | count * (first u64, end u64) | count u32 | count * (first u64, 64 words u64)
 */
#include "base/ranges.h"

#include "base/bitmap.h"
#include "base/range_list.h"

/* The two forms cost the same at RUNS_MANY. The distance keeps a window from flapping. */
enum {
    RUNS_MANY = sizeof(hf_bitmap) / sizeof(hf_range),
    RUNS_FEW = RUNS_MANY / 2,
};

/* This window's end does not fit in 64 bits, so it is never a bitmap. */
#define LAST_WINDOW (UINT64_MAX - HF_BITMAP_SPAN + 1)

struct hf_scatter {
    hf_range_list list;
    HF_VEC(hf_bitmap *) bitmaps; /* Sorted. Each has more than RUNS_FEW runs. */
    uint64_t bitmap_members;
};

/* The index of the first bitmap whose window ends after `number`. */
static size_t seek(const hf_scatter *scatter, uint64_t number) {
    size_t low = 0;
    for (size_t high = scatter->bitmaps.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (hf_bitmap_window(scatter->bitmaps.items[middle]).end > number) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* The bitmap at `index`, if there is one and it starts before `end`. */
static hf_bitmap *bitmap_before(const hf_scatter *scatter, size_t index, uint64_t end) {
    if (index >= scatter->bitmaps.count) return NULL;
    return scatter->bitmaps.items[index]->first < end ? scatter->bitmaps.items[index] : NULL;
}

static void drop_slots(hf_scatter *scatter, size_t first, size_t end) {
    if (first == end) return;
    hf_bitmap **items = scatter->bitmaps.items;
    memmove(items + first, items + end, (scatter->bitmaps.count - end) * sizeof(hf_bitmap *));
    scatter->bitmaps.count -= end - first;
}

/* Makes the window at `first` a bitmap, unless it is one, and returns its index. */
static size_t condense(hf_scatter *scatter, uint64_t first) {
    size_t index = seek(scatter, first);
    if (bitmap_before(scatter, index, first + 1) != NULL) return index;
    hf_bitmap *bitmap = hf_alloc(sizeof *bitmap);
    bitmap->first = first;
    hf_range window = hf_bitmap_window(bitmap);
    for (hf_range run = hf_range_list_next(&scatter->list, first);
         run.first < run.end && run.first < window.end;
         run = hf_range_list_next(&scatter->list, run.end)) {
        hf_bitmap_change(bitmap, run, true);
    }
    hf_range_list_remove(&scatter->list, window);
    scatter->bitmap_members += bitmap->size;
    HF_VEC_PUSH(scatter->bitmaps, bitmap);
    hf_bitmap **slot = &scatter->bitmaps.items[index];
    memmove(slot + 1, slot, (scatter->bitmaps.count - index - 1) * sizeof(hf_bitmap *));
    *slot = bitmap;
    return index;
}

static void condense_if_crowded(hf_scatter *scatter, uint64_t number) {
    uint64_t first = number - number % HF_BITMAP_SPAN;
    if (scatter->list.count <= RUNS_MANY || first == LAST_WINDOW) return;
    hf_range window = {first, first + HF_BITMAP_SPAN};
    if (hf_range_list_count_ending(&scatter->list, window) > RUNS_MANY) condense(scatter, first);
}

/* Follows a change to a bitmap that had `old_size` members. Returns false if its runs went back
 * to the list and it was freed; the caller then drops its slot. */
static bool keep_bitmap(hf_scatter *scatter, hf_bitmap *bitmap, uint64_t old_size) {
    scatter->bitmap_members -= old_size;
    if (bitmap->runs > RUNS_FEW) {
        scatter->bitmap_members += bitmap->size;
        return true;
    }
    for (hf_range run = hf_bitmap_next(bitmap, 0); run.first < run.end;
         run = hf_bitmap_next(bitmap, run.end)) {
        hf_range_list_add(&scatter->list, run);
    }
    free(bitmap);
    return false;
}

static void change_scatter(hf_scatter *scatter, hf_range range, bool member) {
    void (*change_list)(hf_range_list *, hf_range) =
        member ? hf_range_list_add : hf_range_list_remove;
    size_t listed = scatter->list.count;
    size_t index = seek(scatter, range.first);
    size_t kept = index;
    uint64_t done = range.first;
    for (hf_bitmap *bitmap; (bitmap = bitmap_before(scatter, index, range.end)) != NULL; index++) {
        change_list(&scatter->list, (hf_range){done, bitmap->first});
        done = hf_bitmap_window(bitmap).end;
        uint64_t old_size = bitmap->size;
        hf_bitmap_change(bitmap, range, member);
        if (keep_bitmap(scatter, bitmap, old_size)) scatter->bitmaps.items[kept++] = bitmap;
    }
    change_list(&scatter->list, (hf_range){done, range.end});
    drop_slots(scatter, kept, index);
    if (scatter->list.count > listed) condense_if_crowded(scatter, range.first);
}

/* Every general change stands between these two. */
static hf_scatter *begin_change(hf_ranges *set) {
    if (set->scatter != NULL) return set->scatter;
    set->scatter = hf_alloc(sizeof *set->scatter);
    hf_range_list_add(&set->scatter->list, (hf_range){set->first, set->first + set->size});
    return set->scatter;
}

static void end_change(hf_ranges *set) {
    const hf_scatter *scatter = set->scatter;
    set->size = scatter->list.size + scatter->bitmap_members;
    if (scatter->list.count > 1 || scatter->bitmaps.count > 0) return;
    hf_range run = hf_range_list_next(&scatter->list, 0);
    hf_ranges_clear(set);
    *set = (hf_ranges){.size = run.end - run.first, .first = run.first};
}

/* Returns false if the change would leave two runs. */
static bool change_single_run(hf_ranges *set, hf_range range, bool member) {
    hf_range run = {set->first, set->first + set->size};
    if (member) {
        if (range.first > run.end || range.end < run.first) return false;
        run = (hf_range){hf_min(run.first, range.first), hf_max(run.end, range.end)};
    } else {
        if (range.end < run.end) return false;
        run.end = hf_max(run.first, hf_min(run.end, range.first));
    }
    *set = (hf_ranges){.size = run.end - run.first, .first = run.first};
    return true;
}

void hf_ranges_change(hf_ranges *set, hf_range range, bool member) {
    if (set->scatter == NULL && change_single_run(set, range, member)) return;
    change_scatter(begin_change(set), range, member);
    end_change(set);
}

static void change_window(hf_ranges *set, uint64_t first, const uint64_t *words, bool member) {
    hf_scatter *scatter = begin_change(set);
    size_t index = condense(scatter, first);
    hf_bitmap *bitmap = scatter->bitmaps.items[index];
    uint64_t old_size = bitmap->size;
    hf_bitmap_change_all(bitmap, words, member);
    if (!keep_bitmap(scatter, bitmap, old_size)) drop_slots(scatter, index, index + 1);
    end_change(set);
}

/* The run at or after `from` among those that are not in a bitmap. */
static hf_range next_listed(const hf_ranges *set, uint64_t from) {
    if (set->scatter == NULL) return hf_ranges_next(set, from);
    return hf_range_list_next(&set->scatter->list, from);
}

static size_t bitmap_count(const hf_ranges *set) {
    return set->scatter == NULL ? 0 : set->scatter->bitmaps.count;
}

static void change_all(hf_ranges *set, const hf_ranges *others, bool member) {
    HF_ASSERT(set != others);
    for (hf_range run = next_listed(others, 0); run.first < run.end;
         run = next_listed(others, run.end)) {
        (member ? hf_ranges_add : hf_ranges_remove)(set, run);
    }
    for (size_t i = 0; i < bitmap_count(others); i++) {
        const hf_bitmap *bitmap = others->scatter->bitmaps.items[i];
        change_window(set, bitmap->first, bitmap->words, member);
    }
}

void hf_ranges_add_all(hf_ranges *set, const hf_ranges *others) {
    change_all(set, others, true);
}

void hf_ranges_remove_all(hf_ranges *set, const hf_ranges *others) {
    change_all(set, others, false);
}

void hf_ranges_clear(hf_ranges *set) {
    hf_scatter *scatter = set->scatter;
    *set = (hf_ranges){0};
    if (scatter == NULL) return;
    for (size_t i = 0; i < scatter->bitmaps.count; i++) free(scatter->bitmaps.items[i]);
    free(scatter->bitmaps.items);
    hf_range_list_clear(&scatter->list);
    free(scatter);
}

/* Like hf_scatter_next, but stops where the form changes. */
static hf_range next_piece(const hf_scatter *scatter, uint64_t from) {
    hf_range listed = hf_range_list_next(&scatter->list, from);
    uint64_t end = listed.first < listed.end ? listed.first : UINT64_MAX;
    const hf_bitmap *bitmap;
    for (size_t i = seek(scatter, from); (bitmap = bitmap_before(scatter, i, end)) != NULL; i++) {
        hf_range run = hf_bitmap_next(bitmap, from);
        if (run.first < run.end) return run;
    }
    return listed;
}

hf_range hf_scatter_next(const hf_scatter *scatter, uint64_t from) {
    hf_range run = next_piece(scatter, from);
    /* No bitmap is full, so a run has at most three pieces. */
    while (run.first < run.end && run.end % HF_BITMAP_SPAN == 0) {
        hf_range next = next_piece(scatter, run.end);
        if (next.first != run.end) break;
        run.end = next.end;
    }
    return run;
}

uint64_t hf_ranges_count_within(const hf_ranges *set, hf_range range) {
    if (range.first >= range.end) return 0;
    uint64_t count = 0;
    for (hf_range run = next_listed(set, range.first); run.first < run.end && run.first < range.end;
         run = next_listed(set, run.end)) {
        count += hf_min(run.end, range.end) - run.first;
    }
    if (set->scatter == NULL) return count;
    const hf_bitmap *bitmap;
    for (size_t i = seek(set->scatter, range.first);
         (bitmap = bitmap_before(set->scatter, i, range.end)) != NULL; i++) {
        count += hf_bitmap_count_within(bitmap, range);
    }
    return count;
}

void hf_ranges_encode(const hf_ranges *set, hf_buf *out) {
    size_t listed = set->scatter != NULL ? set->scatter->list.count : set->size > 0;
    HF_ASSERT(listed <= UINT32_MAX);
    hf_buf_add_u32(out, (uint32_t)listed);
    for (hf_range run = next_listed(set, 0); run.first < run.end; run = next_listed(set, run.end)) {
        hf_buf_add_u64(out, run.first);
        hf_buf_add_u64(out, run.end);
    }
    hf_buf_add_u32(out, (uint32_t)bitmap_count(set));
    for (size_t i = 0; i < bitmap_count(set); i++) {
        const hf_bitmap *bitmap = set->scatter->bitmaps.items[i];
        hf_buf_add_u64(out, bitmap->first);
        for (size_t j = 0; j < HF_BITMAP_WORDS; j++) hf_buf_add_u64(out, bitmap->words[j]);
    }
}

void hf_ranges_decode(hf_reader *reader, hf_ranges *set) {
    for (uint32_t left = hf_read_u32(reader); left > 0; left--) {
        hf_range run = {.first = hf_read_u64(reader)};
        run.end = hf_read_u64(reader);
        reader->failed |= run.first >= run.end;
        if (reader->failed) return;
        hf_ranges_add(set, run);
    }
    for (uint32_t left = hf_read_u32(reader); left > 0; left--) {
        uint64_t first = hf_read_u64(reader);
        uint64_t words[HF_BITMAP_WORDS];
        for (size_t i = 0; i < HF_BITMAP_WORDS; i++) words[i] = hf_read_u64(reader);
        reader->failed |= first % HF_BITMAP_SPAN != 0 || first == LAST_WINDOW;
        if (reader->failed) return;
        change_window(set, first, words, true);
    }
}

void hf_ranges_add_within(hf_ranges *set, const hf_ranges *others, hf_range range) {
    for (hf_range run = hf_ranges_next(others, range.first);
         !hf_range_empty(run) && run.first < range.end; run = hf_ranges_next(others, run.end)) {
        hf_ranges_add(set, hf_range_overlap(run, range));
    }
}
