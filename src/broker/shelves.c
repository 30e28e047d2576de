#include "broker/shelves.h"

static bool same_tag(hf_shelf_tag a, hf_shelf_tag b) {
    return a.kind == b.kind && a.value == b.value && a.due_ms == b.due_ms;
}

void hf_shelves_put(hf_shelves *shelves, hf_shelf_tag tag, const hf_ranges *offsets) {
    if (offsets->size == 0) return;
    if (shelves->count != 1 || !same_tag(shelves->items[0].tag, tag)) {
        hf_shelves_remove(shelves, offsets);
    }
    size_t at = 0;
    while (at < shelves->count && !same_tag(shelves->items[at].tag, tag)) at++;
    if (at == shelves->count) HF_VEC_PUSH(*shelves, (hf_shelf){.tag = tag});
    hf_ranges_add_all(&shelves->items[at].offsets, offsets);
}

void hf_shelves_remove(hf_shelves *shelves, const hf_ranges *offsets) {
    if (shelves->count == 0) return;
    size_t kept = 0;
    HF_SHELVES_EACH (shelf, shelves) {
        hf_ranges_remove_all(&shelf->offsets, offsets);
        if (shelf->offsets.size > 0) shelves->items[kept++] = *shelf;
    }
    shelves->count = kept;
    if (kept == 0) hf_shelves_clear(shelves);
}

void hf_shelves_clear(hf_shelves *shelves) {
    HF_SHELVES_EACH (shelf, shelves) hf_ranges_clear(&shelf->offsets);
    free(shelves->items);
    *shelves = (hf_shelves){0};
}

uint64_t hf_shelves_value(const hf_shelves *shelves, uint64_t offset) {
    HF_SHELVES_EACH (shelf, shelves) {
        if (hf_ranges_has(&shelf->offsets, offset)) return shelf->tag.value;
    }
    return 0;
}

uint64_t hf_shelves_count(const hf_shelves *shelves, hf_shelf_kind kind) {
    uint64_t count = 0;
    HF_SHELVES_EACH (shelf, shelves) count += shelf->tag.kind == kind ? shelf->offsets.size : 0;
    return count;
}
