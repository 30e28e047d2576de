#include "base/ranges.h"

enum {
    PAGE_RANGES_MAX = 128
};

/* No page is empty, so a place is either a range or, with page == pages.count, the end. */
typedef struct {
    size_t page, slot;
} place;

static hf_range *range_at(const hf_ranges *set, place at) {
    return at.page < set->pages.count ? &set->pages.items[at.page].items[at.slot] : NULL;
}

/* Finds the first range that ends after `number`. */
static place seek(const hf_ranges *set, uint64_t number) {
    place at = {0, 0};
    for (size_t high = set->pages.count; at.page < high;) {
        size_t middle = (at.page + high) / 2;
        const hf_range_page *page = &set->pages.items[middle];
        if (page->items[page->count - 1].end > number) {
            high = middle;
        } else {
            at.page = middle + 1;
        }
    }
    if (at.page == set->pages.count) return at;
    const hf_range_page *page = &set->pages.items[at.page];
    for (size_t high = page->count - 1; at.slot < high;) {
        size_t middle = (at.slot + high) / 2;
        if (page->items[middle].end > number) {
            high = middle;
        } else {
            at.slot = middle + 1;
        }
    }
    return at;
}

static void split_page(hf_ranges *set, size_t index) {
    HF_VEC_PUSH(set->pages, (hf_range_page){0});
    hf_range_page *page = &set->pages.items[index];
    memmove(page + 2, page + 1, (set->pages.count - index - 2) * sizeof *page);
    page[1] = (hf_range_page){0};
    size_t kept = page->count / 2;
    for (size_t i = kept; i < page->count; i++) HF_VEC_PUSH(page[1], page->items[i]);
    page->count = kept;
}

static void insert(hf_ranges *set, place at, hf_range range) {
    if (set->pages.count == 0) {
        HF_VEC_PUSH(set->pages, (hf_range_page){0});
    } else if (at.page == set->pages.count) {
        at.page--;
        at.slot = set->pages.items[at.page].count;
    }
    hf_range_page *page = &set->pages.items[at.page];
    HF_VEC_PUSH(*page, range);
    hf_range *slot = &page->items[at.slot];
    memmove(slot + 1, slot, (page->count - at.slot - 1) * sizeof *slot);
    *slot = range;
    if (page->count == PAGE_RANGES_MAX) split_page(set, at.page);
}

/* Returns the place of the range that followed. */
static place erase(hf_ranges *set, place at) {
    hf_range_page *page = &set->pages.items[at.page];
    hf_range *slot = &page->items[at.slot];
    memmove(slot, slot + 1, (--page->count - at.slot) * sizeof *slot);
    if (page->count > 0) return at.slot < page->count ? at : (place){at.page + 1, 0};
    free(page->items);
    memmove(page, page + 1, (--set->pages.count - at.page) * sizeof *page);
    return at;
}

void hf_ranges_add(hf_ranges *set, hf_range range) {
    if (range.first >= range.end) return;
    /* One lower, to meet a range that ends just where this one starts. */
    place at = seek(set, range.first - (range.first > 0));
    hf_range *met = range_at(set, at);
    if (met == NULL || met->first > range.end) {
        set->size += range.end - range.first;
        insert(set, at, range);
        return;
    }
    set->size -= met->end - met->first;
    range = (hf_range){hf_min(range.first, met->first), hf_max(range.end, met->end)};
    place after = {at.page, at.slot + 1};
    if (after.slot == set->pages.items[at.page].count) after = (place){at.page + 1, 0};
    for (hf_range *next; (next = range_at(set, after)) != NULL && next->first <= range.end;) {
        set->size -= next->end - next->first;
        range.end = hf_max(range.end, next->end);
        after = erase(set, after);
    }
    *met = range;
    set->size += range.end - range.first;
}

void hf_ranges_remove(hf_ranges *set, hf_range range) {
    if (range.first >= range.end) return;
    place at = seek(set, range.first);
    for (hf_range *met; (met = range_at(set, at)) != NULL && met->first < range.end;) {
        hf_range before = {met->first, range.first};
        set->size -= hf_min(met->end, range.end) - hf_max(met->first, range.first);
        if (met->end > range.end) {
            met->first = range.end;
            if (before.first < before.end) insert(set, at, before);
            return;
        }
        if (before.first < before.end) {
            *met = before;
            at = seek(set, range.first);
        } else {
            at = erase(set, at);
        }
    }
}

void hf_ranges_clear(hf_ranges *set) {
    for (size_t i = 0; i < set->pages.count; i++) free(set->pages.items[i].items);
    free(set->pages.items);
    *set = (hf_ranges){0};
}

hf_range hf_ranges_next(const hf_ranges *set, uint64_t from) {
    const hf_range *range = range_at(set, seek(set, from));
    return range == NULL ? (hf_range){0, 0} : (hf_range){hf_max(range->first, from), range->end};
}

uint64_t hf_ranges_count_within(const hf_ranges *set, hf_range range) {
    uint64_t count = 0;
    for (hf_range next = hf_ranges_next(set, range.first);
         next.first < next.end && next.first < range.end; next = hf_ranges_next(set, next.end)) {
        count += hf_min(next.end, range.end) - next.first;
    }
    return count;
}
