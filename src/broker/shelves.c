/* The first few slots are searched one by one. Messages that have each failed a different number of
 * times need thousands, so the later slots are numbered from 1 and found through an index. */
#include "broker/shelves.h"

#include "base/number_map.h"

enum {
    SEARCHED_SLOTS = 40
};

struct hf_shelf_index {
    HF_VEC(hf_ranges) planes; /* Plane n has the offsets whose shelf's number has bit n set. */
    hf_number_map by_tag;     /* Where hashes collide, a tag may get a second shelf. */
    HF_VEC(size_t) unused;
};

static bool same_tag(hf_shelf_tag a, hf_shelf_tag b) {
    return a.kind == b.kind && a.value == b.value && a.due_ms == b.due_ms;
}

static size_t searched_count(const hf_shelves *shelves) {
    return hf_min(shelves->slots.count, SEARCHED_SLOTS);
}

/* ---- The numbered slots ---- */

static uint64_t hash_of(hf_shelf_tag tag) {
    return hf_mix(hf_mix(tag.value * HF_SHELF_KIND_COUNT + tag.kind) + tag.due_ms) >> 1;
}

static hf_shelf *numbered(const hf_shelves *shelves, size_t number) {
    return &shelves->slots.items[SEARCHED_SLOTS + number - 1];
}

/* 0 when it is on none of them. */
static size_t number_at(const hf_shelf_index *index, uint64_t offset) {
    size_t number = 0;
    for (size_t bit = 0; index != NULL && bit < index->planes.count; bit++)
        number |= (size_t)hf_ranges_has(&index->planes.items[bit], offset) << bit;
    return number;
}

static size_t number_for(hf_shelves *shelves, hf_shelf_tag tag) {
    if (shelves->index == NULL) shelves->index = hf_alloc(sizeof *shelves->index);
    hf_shelf_index *index = shelves->index;
    size_t number = hf_number_map_get(&index->by_tag, hash_of(tag));
    if (number != 0 && same_tag(numbered(shelves, number)->tag, tag)) return number;
    if (index->unused.count > 0) {
        number = index->unused.items[--index->unused.count];
    } else {
        HF_VEC_PUSH(shelves->slots, (hf_shelf){0});
        number = shelves->slots.count - SEARCHED_SLOTS;
        if (number >> index->planes.count != 0) HF_VEC_PUSH(index->planes, (hf_ranges){0});
    }
    numbered(shelves, number)->tag = tag;
    hf_number_map_set(&index->by_tag, hash_of(tag), number);
    return number;
}

static void put_numbered(hf_shelves *shelves, hf_shelf_tag tag, const hf_ranges *offsets) {
    size_t number = number_for(shelves, tag);
    hf_ranges_add_all(&numbered(shelves, number)->offsets, offsets);
    for (size_t bit = 0; number >> bit != 0; bit++) {
        if (number >> bit & 1) hf_ranges_add_all(&shelves->index->planes.items[bit], offsets);
    }
}

/* Removes as much of the start of `run` as is on one shelf. */
static void remove_piece(hf_shelves *shelves, hf_range run) {
    hf_shelf_index *index = shelves->index;
    size_t number = number_at(index, run.first);
    hf_shelf *shelf = numbered(shelves, number);
    hf_range piece = hf_range_overlap(run, hf_ranges_next(&shelf->offsets, run.first));
    hf_ranges_remove(&shelf->offsets, piece);
    for (size_t bit = 0; number >> bit != 0; bit++) {
        if (number >> bit & 1) hf_ranges_remove(&index->planes.items[bit], piece);
    }
    if (shelf->offsets.size > 0) return;
    hf_number_map_take(&index->by_tag, hash_of(shelf->tag));
    HF_VEC_PUSH(index->unused, number);
}

static void drop_index(hf_shelves *shelves) {
    hf_shelf_index *index = shelves->index;
    for (size_t bit = 0; bit < index->planes.count; bit++)
        hf_ranges_clear(&index->planes.items[bit]);
    hf_number_map_clear(&index->by_tag);
    free(index->planes.items);
    free(index->unused.items);
    free(index);
    shelves->index = NULL;
    shelves->slots.count = SEARCHED_SLOTS;
}

static void remove_numbered(hf_shelves *shelves, const hf_ranges *offsets) {
    const hf_shelf_index *index = shelves->index;
    for (size_t bit = 0; bit < index->planes.count; bit++) {
        const hf_ranges *plane = &index->planes.items[bit];
        HF_RANGES_EACH (run, offsets) {
            for (hf_range both;
                 !hf_range_empty(both = hf_range_overlap(run, hf_ranges_next(plane, run.first)));) {
                remove_piece(shelves, both);
            }
        }
    }
    if (index->unused.count == shelves->slots.count - SEARCHED_SLOTS) drop_index(shelves);
}

/* ---- All slots ---- */

/* The one with this tag, else an empty one, else NULL. */
static hf_shelf *search(hf_shelves *shelves, hf_shelf_tag tag) {
    hf_shelf *empty = NULL;
    for (size_t slot = 0; slot < searched_count(shelves); slot++) {
        hf_shelf *shelf = &shelves->slots.items[slot];
        if (same_tag(shelf->tag, tag)) return shelf;
        if (empty == NULL && shelf->offsets.size == 0) empty = shelf;
    }
    if (empty != NULL || shelves->slots.count >= SEARCHED_SLOTS) return empty;
    HF_VEC_PUSH(shelves->slots, (hf_shelf){0});
    return &shelves->slots.items[shelves->slots.count - 1];
}

void hf_shelves_put(hf_shelves *shelves, hf_shelf_tag tag, const hf_ranges *offsets) {
    if (offsets->size == 0) return;
    if (shelves->slots.count != 1 || !same_tag(shelves->slots.items[0].tag, tag)) {
        hf_shelves_remove(shelves, offsets);
    }
    bool is_numbered =
        shelves->index != NULL && hf_number_map_get(&shelves->index->by_tag, hash_of(tag)) != 0;
    hf_shelf *shelf = is_numbered ? NULL : search(shelves, tag);
    if (shelf == NULL) {
        put_numbered(shelves, tag, offsets);
        return;
    }
    shelf->tag = tag;
    hf_ranges_add_all(&shelf->offsets, offsets);
}

void hf_shelves_remove(hf_shelves *shelves, const hf_ranges *offsets) {
    if (shelves->slots.count == 0) return;
    size_t used_count = 0;
    for (size_t slot = 0; slot < searched_count(shelves); slot++) {
        hf_ranges *held = &shelves->slots.items[slot].offsets;
        if (held->size > 0) hf_ranges_remove_all(held, offsets);
        if (held->size > 0) used_count = slot + 1;
    }
    if (shelves->index != NULL) remove_numbered(shelves, offsets);
    if (shelves->index == NULL) shelves->slots.count = used_count;
    if (shelves->slots.count == 0) hf_shelves_clear(shelves);
}

void hf_shelves_clear(hf_shelves *shelves) {
    HF_SHELVES_EACH (shelf, shelves) hf_ranges_clear(&shelf->offsets);
    if (shelves->index != NULL) drop_index(shelves);
    free(shelves->slots.items);
    *shelves = (hf_shelves){0};
}

uint64_t hf_shelves_value(const hf_shelves *shelves, uint64_t offset) {
    for (size_t slot = 0; slot < searched_count(shelves); slot++) {
        const hf_shelf *shelf = &shelves->slots.items[slot];
        if (hf_ranges_has(&shelf->offsets, offset)) return shelf->tag.value;
    }
    size_t number = number_at(shelves->index, offset);
    return number == 0 ? 0 : numbered(shelves, number)->tag.value;
}

uint64_t hf_shelves_count(const hf_shelves *shelves, hf_shelf_kind kind) {
    uint64_t count = 0;
    HF_SHELVES_EACH (shelf, shelves) count += shelf->tag.kind == kind ? shelf->offsets.size : 0;
    return count;
}
