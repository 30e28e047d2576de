#include "store/discover.h"

#include "store/state.h"

/* Of one gap in the numbers: a stray file may have any. */
enum {
    MISSING_LISTED_MAX = 1000
};

bool hf_discover_format(hf_disk *disk, const hf_file_ids *present, hf_error *error) {
    size_t count = 0;
    while (count < present->count && present->items[count].kind == HF_FILE_SEGMENT) count++;
    if (count == 0) return true;
    hf_scanner scanner;
    hf_error ignored;
    const uint8_t *preamble = hf_scanner_open(&scanner, disk, present->items[count - 1], &ignored)
                                  ? hf_scanner_view(&scanner, 0, HF_PREAMBLE_SIZE, &ignored)
                                  : NULL;
    uint32_t version = preamble == NULL ? 0 : hf_preamble_version(preamble);
    bool ok = version <= HF_FORMAT_VERSION || hf_too_new(error, scanner.file.name, version);
    hf_scanner_close(&scanner);
    return ok;
}

static hf_data_file *last_file(hf_store *store) {
    hf_catalog *catalog = &store->catalog;
    return catalog->files.count == 0 ? NULL : &catalog->files.items[catalog->files.count - 1];
}

/* As hf_segment_open, but a bad header is inferred where it can be. */
static bool open_segment(hf_segment *segment, hf_disk *disk, uint64_t number, uint64_t base_min,
                         hf_error *error) {
    return hf_segment_open(segment, disk, number, error) ||
           (error->code == HF_ERR_DAMAGED && segment->scanner.file.disk != NULL &&
            hf_segment_infer_header(segment, base_min));
}

/* Ends a segment that no successor ends, as recovery would: at the first bad entry that is not
 * known to have been synced. Returns whether an unfinished write follows. */
static bool find_end(hf_survey *survey, hf_data_file *file, uint64_t synced) {
    hf_segment segment;
    hf_error ignored;
    bool any = false;
    bool torn = false;
    file->end = hf_max(hf_max(file->base, survey->indexed_end), synced);
    if (open_segment(&segment, survey->store->disk, file->id.number, file->base, &ignored) &&
        segment.header.base == file->base) {
        hf_segment_look_ahead(&segment, file->end, &any, &file->end, &ignored);
        hf_entry_header entry;
        hf_span records;
        while (hf_segment_read_entry(&segment, file->end, &entry, &records, &ignored)) {
            file->end += hf_entry_size(&entry);
        }
        if (any) hf_segment_look_ahead(&segment, file->end, &torn, &synced, &ignored);
    }
    hf_scanner_close(&segment.scanner);
    return torn;
}

/* Leaves the journal's end open for a segment `number` that starts at `base`. */
static void list_missing(hf_survey *survey, uint64_t number, uint64_t base,
                         const hf_file_ids *present) {
    hf_data_file *last = last_file(survey->store);
    uint64_t first = last == NULL ? 1 : last->id.number + 1;
    if (first == number) return;
    if (last != NULL) find_end(survey, last, 0);
    if (survey->checkpoint_lost) return;
    uint64_t from = last == NULL ? 0 : hf_min(last->end, base);
    for (uint64_t gone = first; gone < hf_min(number, first + MISSING_LISTED_MAX); gone++) {
        hf_file_id id = {HF_FILE_SEGMENT, gone};
        if (present->count == 0 ||
            bsearch(&id, present->items, present->count, sizeof id, hf_file_id_compare) == NULL) {
            hf_catalog_add_segment(&survey->store->catalog, gone, from, 0);
        }
    }
}

/* A segment ends where any later one starts, and is empty if that is before its own start. */
static void cut_listed(hf_catalog *catalog, uint64_t address) {
    for (size_t i = catalog->files.count; i-- > 0;) {
        hf_data_file *file = &catalog->files.items[i];
        if (file->end < address) break;
        file->base = hf_min(file->base, address);
        file->end = address;
    }
}

static bool add_segment(hf_survey *survey, uint64_t number, const hf_file_ids *present,
                        hf_error *error) {
    hf_store *store = survey->store;
    const hf_data_file *last = last_file(store);
    /* The old entries of a recycled file must not pass for those of one with a bad header. */
    uint64_t base_min = survey->checkpoint_lost && last != NULL ? last->base : survey->indexed_end;
    hf_segment segment;
    bool usable =
        open_segment(&segment, store->disk, number, base_min, error) &&
        (segment.header.base >= survey->indexed_end ||
         hf_damaged(error, segment.scanner.file.name, 0, "it starts at the wrong address"));
    hf_data_file file = {.id = {HF_FILE_SEGMENT, number}, .end = HF_OPEN_END};
    file.size = segment.scanner.size;
    hf_scanner_close(&segment.scanner);
    if (!usable) {
        if (error->code != HF_ERR_DAMAGED) return false;
        survey->records_lost = true;
        survey->fault(survey, error);
        return true;
    }
    file.base = segment.header.base;
    list_missing(survey, number, file.base, present);
    cut_listed(&store->catalog, file.base);
    HF_VEC_PUSH(store->catalog.files, file);
    return true;
}

static void end_journal(hf_survey *survey, const hf_file_ids *present) {
    uint64_t synced = 0;
    hf_error ignored; /* A salvage goes on without it. */
    hf_synced_read(survey->store->disk, &synced, &ignored);
    if (synced % HF_DISK_BLOCK != 0 || synced > INT64_MAX) synced = 0;
    if (last_file(survey->store) == NULL && synced > 0) list_missing(survey, 2, 0, present);
    hf_data_file *last = last_file(survey->store);
    if (last != NULL && find_end(survey, last, synced)) {
        survey->torn_file = last->id;
        survey->torn_at = hf_segment_position(last->base, last->end);
    }
}

static bool take_first_handle(void *context, const hf_finding *found, hf_error *error) {
    if (found->kind != HF_FOUND_MESSAGE) return true;
    *(uint64_t *)context = found->stored->handle;
    return hf_fail(error, HF_OK, "found");
}

static bool add_pack(hf_store *store, hf_file_id id, hf_error *error) {
    hf_data_file pack = {.id = id, .end = HF_OPEN_END};
    uint64_t first = 0;
    if (!hf_walk(store->disk, &pack, 0, take_first_handle, &first, error) && error->code != HF_OK) {
        return false;
    }
    pack.base = first;
    HF_VEC_PUSH(store->catalog.files, pack);
    return true;
}

static int compare_bases(const void *a, const void *b) {
    const hf_data_file *left = a;
    const hf_data_file *right = b;
    if (left->base != right->base) return left->base < right->base ? -1 : 1;
    return hf_file_id_compare(&left->id, &right->id);
}

bool hf_discover_files(hf_survey *survey, const hf_file_ids *present, hf_error *error) {
    hf_store *store = survey->store;
    const hf_catalog *catalog = &store->catalog;
    uint64_t listed = catalog->files.count == 0 ? 0 : last_file(store)->id.number;
    for (size_t i = 0; i < present->count; i++) {
        hf_file_id id = present->items[i];
        if (id.kind == HF_FILE_SEGMENT && id.number > listed &&
            !add_segment(survey, id.number, present, error)) {
            return false;
        }
    }
    end_journal(survey, present);
    if (!survey->checkpoint_lost) return true;
    for (size_t i = 0; i < present->count; i++) {
        hf_file_id id = present->items[i];
        if (id.kind == HF_FILE_PACK && !add_pack(store, id, error)) return false;
    }
    if (catalog->files.items != NULL) {
        qsort(catalog->files.items, catalog->files.count, sizeof(hf_data_file), compare_bases);
    }
    return true;
}
