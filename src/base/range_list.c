#include "base/range_list.h"

enum {
    PAGE_RANGES_MAX = 128,
    PAGE_SPARE = 4,
};

/* No page is empty, so a place is either a range or, with page == pages.count, the end. */
typedef struct {
    size_t page, slot;
} place;

static hf_range *range_at(const hf_range_list *list, place at) {
    return at.page < list->pages.count ? &list->pages.items[at.page].items[at.slot] : NULL;
}

/* Finds the first range that ends after `number`. */
static place seek(const hf_range_list *list, uint64_t number) {
    place at = {0, 0};
    for (size_t high = list->pages.count; at.page < high;) {
        size_t middle = (at.page + high) / 2;
        const hf_range_page *page = &list->pages.items[middle];
        if (page->items[page->count - 1].end > number) {
            high = middle;
        } else {
            at.page = middle + 1;
        }
    }
    if (at.page == list->pages.count) return at;
    const hf_range_page *page = &list->pages.items[at.page];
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

/* Doubling would waste a third of a large set's memory. */
static void set_count(hf_range_page *page, size_t count) {
    page->count = count;
    if (count <= page->capacity && page->capacity <= count + 3 * (size_t)PAGE_SPARE) return;
    page->capacity = count + PAGE_SPARE;
    page->items = hf_realloc(page->items, page->capacity * sizeof *page->items);
}

static void split_page(hf_range_list *list, size_t index) {
    HF_VEC_PUSH(list->pages, (hf_range_page){0});
    hf_range_page *page = &list->pages.items[index];
    memmove(page + 2, page + 1, (list->pages.count - index - 2) * sizeof *page);
    page[1] = (hf_range_page){0};
    size_t kept = page->count / 2;
    set_count(&page[1], page->count - kept);
    memcpy(page[1].items, page->items + kept, page[1].count * sizeof *page->items);
    set_count(page, kept);
}

static void insert(hf_range_list *list, place at, hf_range range) {
    if (list->pages.count == 0) {
        HF_VEC_PUSH(list->pages, (hf_range_page){0});
    } else if (at.page == list->pages.count) {
        at.page--;
        at.slot = list->pages.items[at.page].count;
    }
    hf_range_page *page = &list->pages.items[at.page];
    set_count(page, page->count + 1);
    list->count++;
    hf_range *slot = &page->items[at.slot];
    memmove(slot + 1, slot, (page->count - at.slot - 1) * sizeof *slot);
    *slot = range;
    if (page->count == PAGE_RANGES_MAX) split_page(list, at.page);
}

/* Returns the place of the range that followed. */
static place erase(hf_range_list *list, place at) {
    hf_range_page *page = &list->pages.items[at.page];
    hf_range *slot = &page->items[at.slot];
    memmove(slot, slot + 1, (page->count - at.slot - 1) * sizeof *slot);
    set_count(page, page->count - 1);
    list->count--;
    if (page->count > 0) return at.slot < page->count ? at : (place){at.page + 1, 0};
    free(page->items);
    memmove(page, page + 1, (--list->pages.count - at.page) * sizeof *page);
    return at;
}

void hf_range_list_add(hf_range_list *list, hf_range range) {
    if (range.first >= range.end) return;
    /* One lower, to meet a range that ends just where this one starts. */
    place at = seek(list, range.first - (range.first > 0));
    hf_range *met = range_at(list, at);
    if (met == NULL || met->first > range.end) {
        list->size += range.end - range.first;
        insert(list, at, range);
        return;
    }
    list->size -= met->end - met->first;
    range = (hf_range){hf_min(range.first, met->first), hf_max(range.end, met->end)};
    place after = {at.page, at.slot + 1};
    if (after.slot == list->pages.items[at.page].count) after = (place){at.page + 1, 0};
    for (hf_range *next; (next = range_at(list, after)) != NULL && next->first <= range.end;) {
        list->size -= next->end - next->first;
        range.end = hf_max(range.end, next->end);
        after = erase(list, after);
    }
    *range_at(list, at) = range; /* Erasing may have moved its page. */
    list->size += range.end - range.first;
}

void hf_range_list_remove(hf_range_list *list, hf_range range) {
    if (range.first >= range.end) return;
    place at = seek(list, range.first);
    for (hf_range *met; (met = range_at(list, at)) != NULL && met->first < range.end;) {
        hf_range before = {met->first, range.first};
        list->size -= hf_min(met->end, range.end) - hf_max(met->first, range.first);
        if (met->end > range.end) {
            met->first = range.end;
            if (before.first < before.end) insert(list, at, before);
            return;
        }
        if (before.first < before.end) {
            *met = before;
            at = seek(list, range.first);
        } else {
            at = erase(list, at);
        }
    }
}

void hf_range_list_clear(hf_range_list *list) {
    for (size_t i = 0; i < list->pages.count; i++) free(list->pages.items[i].items);
    free(list->pages.items);
    *list = (hf_range_list){0};
}

hf_range hf_range_list_next(const hf_range_list *list, uint64_t from) {
    const hf_range *range = range_at(list, seek(list, from));
    return range == NULL ? (hf_range){0, 0} : (hf_range){hf_max(range->first, from), range->end};
}

size_t hf_range_list_count_ending(const hf_range_list *list, hf_range range) {
    place from = seek(list, range.first);
    place to = seek(list, range.end);
    size_t count = to.slot;
    for (size_t page = from.page; page < to.page; page++) count += list->pages.items[page].count;
    return count - from.slot;
}
