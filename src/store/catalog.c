#include "store/catalog.h"

void hf_catalog_free(hf_catalog *catalog) {
    for (size_t i = 0; i < catalog->files.count; i++) hf_usage_free(&catalog->files.items[i].usage);
    free(catalog->files.items);
    free(catalog->indexes.items);
    free(catalog->terms.items);
    *catalog = (hf_catalog){0};
}

void hf_catalog_add_segment(hf_catalog *catalog, uint64_t number, uint64_t base, uint64_t size) {
    if (catalog->files.count > 0) catalog->files.items[catalog->files.count - 1].end = base;
    hf_data_file file = {
        .id = {HF_FILE_SEGMENT, number}, .base = base, .end = HF_OPEN_END, .size = size};
    HF_VEC_PUSH(catalog->files, file);
}

hf_data_file *hf_catalog_find(const hf_catalog *catalog, uint64_t handle) {
    for (size_t low = 0, high = catalog->files.count; low < high;) {
        size_t middle = (low + high) / 2;
        hf_data_file *file = &catalog->files.items[middle];
        if (handle < file->base) {
            high = middle;
        } else if (handle >= file->end) {
            low = middle + 1;
        } else {
            return file;
        }
    }
    return NULL;
}

uint64_t hf_catalog_oldest_index(const hf_catalog *catalog, uint64_t next_index) {
    uint64_t oldest = next_index;
    uint64_t end = HF_OPEN_END;
    for (size_t i = catalog->files.count; i-- > 0;) {
        const hf_data_file *file = &catalog->files.items[i];
        if (file->id.kind != HF_FILE_SEGMENT || file->end != end || file->damaged) break;
        oldest = file->first_index;
        end = file->base;
    }
    return hf_max(oldest, catalog->terms.items[0].first_index + 1);
}

void hf_catalog_note_term(hf_catalog *catalog, uint64_t index, uint64_t term) {
    size_t count = catalog->terms.count;
    if (count > 0 && catalog->terms.items[count - 1].term == term) return;
    HF_VEC_PUSH(catalog->terms, (hf_term_start){index, term});
    hf_term_start *terms = catalog->terms.items;
    uint64_t oldest = hf_catalog_oldest_index(catalog, index + 1);
    size_t unneeded = 0;
    while (unneeded < count && terms[unneeded + 1].first_index < oldest) unneeded++;
    catalog->terms.count -= unneeded;
    memmove(terms, terms + unneeded, catalog->terms.count * sizeof *terms);
}

uint64_t hf_catalog_size(const hf_catalog *catalog) {
    uint64_t size = 0;
    for (size_t i = 0; i < catalog->files.count; i++) size += catalog->files.items[i].size;
    for (size_t i = 0; i < catalog->indexes.count; i++) {
        size += catalog->indexes.items[i].block_count * HF_DISK_BLOCK;
    }
    return size;
}

hf_catalog_view *hf_catalog_view_create(const hf_catalog *catalog) {
    hf_catalog_view *view = hf_alloc(sizeof *view);
    view->references = 1;
    for (size_t i = 0; i < catalog->files.count; i++) {
        hf_data_file file = catalog->files.items[i];
        file.usage = (hf_usage){0};
        HF_VEC_PUSH(view->catalog.files, file);
    }
    for (size_t i = 0; i < catalog->indexes.count; i++) {
        HF_VEC_PUSH(view->catalog.indexes, catalog->indexes.items[i]);
    }
    return view;
}

void hf_catalog_view_release(hf_catalog_view *view) {
    if (view == NULL || --view->references > 0) return;
    hf_catalog_free(&view->catalog);
    free(view);
}
