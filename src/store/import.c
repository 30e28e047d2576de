/* A staged file is `in.NAME`. The staged checkpoint goes through three names: `plan` while files
 * are copied, `commit` once the old files may go, and `cleared` once they have. */
#include "store/import.h"

#include <stdio.h>

#include "store/scan.h"
#include "store/snapshot.h"

#define PREFIX "in."
#define SOURCE_NAME PREFIX "source"
#define PART_NAME PREFIX "part"
#define PLAN_NAME PREFIX "plan"
#define COMMIT_NAME PREFIX "commit"
#define CLEARED_NAME PREFIX "cleared"

typedef HF_VEC(hf_file_name) names;

/* ---- Names ---- */

static hf_file_name staged_name(const char *name) {
    hf_file_name staged;
    snprintf(staged.text, sizeof staged.text, PREFIX "%.28s", name);
    return staged;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const hf_file_name *)a)->text, ((const hf_file_name *)b)->text);
}

static void collect_staged(void *context, const char *name) {
    if (!hf_span_starts_with(hf_span_of(name), PREFIX)) return;
    hf_file_name staged = staged_name(name + strlen(PREFIX));
    HF_VEC_PUSH(*(names *)context, staged);
}

static bool list_staged(hf_disk *disk, names *staged, hf_error *error) {
    if (!disk->list(disk, collect_staged, staged, error)) return false;
    if (staged->count > 0) qsort(staged->items, staged->count, sizeof(hf_file_name), compare_names);
    return true;
}

static hf_file_name *find_name(const names *sorted, const char *name) {
    hf_file_name wanted = {0};
    snprintf(wanted.text, sizeof wanted.text, "%s", name);
    return sorted->count == 0
               ? NULL
               : bsearch(&wanted, sorted->items, sorted->count, sizeof wanted, compare_names);
}

/* A folder in which every name opens one file, so that the store's readers can check it. */
typedef struct {
    hf_disk disk;
    hf_disk *real;
    const char *name;
} stand_in;

static bool open_stand_in(hf_disk *disk, const char *name, unsigned flags, hf_file *file,
                          hf_error *error) {
    (void)name;
    const stand_in *self = HF_CONTAINER(disk, stand_in, disk);
    return self->real->open(self->real, self->name, flags, file, error);
}

static stand_in stand_in_for(hf_disk *disk, const char *name) {
    stand_in self = {*disk, disk, name};
    self.disk.open = open_stand_in;
    return self;
}

/* ---- Planning ---- */

uint64_t hf_import_source(hf_disk *disk) {
    uint8_t source[sizeof(uint64_t)];
    hf_error ignored;
    return hf_file_read_start(disk, SOURCE_NAME, source, sizeof source, &ignored)
               ? hf_load_u64(source)
               : 0;
}

bool hf_import_discard(hf_disk *disk, hf_error *error) {
    names staged = {0};
    bool ok = list_staged(disk, &staged, error);
    for (size_t i = 0; ok && i < staged.count; i++)
        ok = disk->remove(disk, staged.items[i].text, error);
    free(staged.items);
    return ok && disk->sync_folder(disk, error);
}

static bool start_from(hf_disk *disk, uint64_t source, hf_error *error) {
    uint8_t bytes[sizeof source];
    hf_put_u64(bytes, source);
    return hf_import_source(disk) == source ||
           (hf_import_discard(disk, error) &&
            hf_file_write_whole(disk, SOURCE_NAME, (hf_span){bytes, sizeof bytes}, error) &&
            disk->sync_folder(disk, error));
}

static bool read_plan(hf_import *import, hf_error *error) {
    stand_in plan = stand_in_for(import->disk, PLAN_NAME);
    hf_buf image = {0};
    hf_snapshot snapshot = {0};
    hf_logs logs = {0};
    bool ok = hf_snapshot_read(&plan.disk, &image, &snapshot, &import->catalog, &logs, error);
    import->mark = snapshot.mark;
    HF_MAP_EACH (entry, &logs.by_id)
        hf_logs_remove(&logs, HF_CONTAINER(entry, hf_message_log, entry));
    hf_buf_free(&image);
    return ok;
}

/* The segment that the journal ended in may be there from an earlier round, and be too short. */
static void want(hf_import *import, hf_wanted_file wanted, const names *staged, bool *needed) {
    hf_disk *disk = import->disk;
    hf_file_name name = hf_file_name_of(wanted.id);
    name = staged_name(name.text);
    const hf_file_name *found = find_name(staged, name.text);
    hf_file file = {0};
    hf_error ignored;
    uint64_t size = 0;
    if (found != NULL && disk->open(disk, name.text, 0, &file, &ignored) &&
        disk->size(&file, &size, &ignored) && size == wanted.size) {
        needed[found - staged->items] = true;
    } else {
        HF_VEC_PUSH(import->missing, wanted);
    }
    hf_file_close(&file);
}

static bool compare_with_staged(hf_import *import, const names *staged, hf_error *error) {
    hf_catalog *catalog = &import->catalog;
    bool *needed = hf_alloc(staged->count + 1);
    /* Last to be written are the newest, which are the most likely to change. */
    for (size_t i = catalog->indexes.count; i-- > 0;) {
        const hf_index *index = &catalog->indexes.items[i];
        want(
            import,
            (hf_wanted_file){{HF_FILE_INDEX, index->number}, index->block_count * HF_DISK_BLOCK, i},
            staged, needed);
    }
    for (size_t i = catalog->files.count; i-- > 0;) {
        hf_data_file *file = &catalog->files.items[i];
        file->end = hf_min(file->end, import->mark.address);
        uint64_t size =
            file->id.kind == HF_FILE_PACK ? file->size : hf_segment_position(file->base, file->end);
        want(import, (hf_wanted_file){file->id, size, i}, staged, needed);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < staged->count; i++) {
        const char *name = staged->items[i].text;
        if (!needed[i] && strcmp(name, SOURCE_NAME) != 0 && strcmp(name, PLAN_NAME) != 0)
            ok = import->disk->remove(import->disk, name, error);
    }
    free(needed);
    return ok;
}

bool hf_import_plan(hf_import *import, uint64_t source, hf_span checkpoint, hf_error *error) {
    hf_disk *disk = import->disk;
    hf_import_free(import);
    names staged = {0};
    bool ok = start_from(disk, source, error) &&
              hf_file_write_whole(disk, PLAN_NAME, checkpoint, error) && read_plan(import, error) &&
              list_staged(disk, &staged, error) && compare_with_staged(import, &staged, error) &&
              disk->sync_folder(disk, error);
    free(staged.items);
    return ok;
}

void hf_import_free(hf_import *import) {
    hf_file_close(&import->file);
    hf_catalog_free(&import->catalog);
    free(import->missing.items);
    *import = (hf_import){.disk = import->disk};
}

/* ---- Writing ---- */

static bool pass_message(void *context, const hf_stored *stored, hf_error *error) {
    (void)context, (void)stored, (void)error;
    return true;
}

static bool check_part(const hf_import *import, hf_wanted_file wanted, hf_error *error) {
    stand_in part = stand_in_for(import->disk, PART_NAME);
    if (wanted.id.kind != HF_FILE_INDEX) {
        return hf_scan_messages(&part.disk, &import->catalog.files.items[wanted.listed_at],
                                pass_message, NULL, error);
    }
    hf_index_cursor cursor = {.disk = &part.disk,
                              .index = import->catalog.indexes.items[wanted.listed_at]};
    bool ok = true;
    for (uint64_t block = 0; ok && block < cursor.index.block_count; block++) {
        ok = hf_index_load_block(&cursor, block, error);
    }
    hf_file_close(&cursor.file);
    return ok;
}

bool hf_import_write(hf_import *import, uint64_t position, hf_span bytes, hf_error *error) {
    hf_disk *disk = import->disk;
    hf_wanted_file wanted = import->missing.items[import->missing.count - 1];
    if ((position == 0 && !disk->open(disk, PART_NAME, HF_OPEN_CREATE, &import->file, error)) ||
        !disk->write(&import->file, position, bytes.data, bytes.size, error)) {
        return false;
    }
    if (position + bytes.size < wanted.size) return true;
    bool synced = disk->sync(&import->file, error);
    hf_file_close(&import->file);
    hf_file_name name = hf_file_name_of(wanted.id);
    name = staged_name(name.text);
    import->missing.count--;
    return synced && check_part(import, wanted, error) &&
           disk->rename(disk, PART_NAME, name.text, error) && disk->sync_folder(disk, error);
}

bool hf_import_add(hf_disk *disk, const char *name, hf_span bytes, hf_error *error) {
    hf_file_name staged = staged_name(name);
    return hf_file_write_whole(disk, staged.text, bytes, error);
}

/* ---- Changing over ---- */

static bool rename_durably(hf_disk *disk, const char *from, const char *to, hf_error *error) {
    return disk->sync_folder(disk, error) && disk->rename(disk, from, to, error) &&
           disk->sync_folder(disk, error);
}

bool hf_import_commit(hf_disk *disk, hf_error *error) {
    return disk->remove(disk, SOURCE_NAME, error) &&
           rename_durably(disk, PLAN_NAME, COMMIT_NAME, error);
}

static bool remove_old_files(hf_disk *disk, hf_error *error) {
    hf_file_ids old = {0};
    bool ok = disk->sync_folder(disk, error) && hf_files_list(disk, &old, error);
    for (size_t i = 0; ok && i < old.count; i++) ok = hf_file_remove(disk, old.items[i], error);
    free(old.items);
    return ok && disk->remove(disk, HF_SYNCED_NAME, error) &&
           rename_durably(disk, COMMIT_NAME, CLEARED_NAME, error);
}

static bool move_in(hf_disk *disk, const names *staged, hf_error *error) {
    bool ok = disk->sync_folder(disk, error);
    for (size_t i = 0; ok && i < staged->count; i++) {
        const char *name = staged->items[i].text;
        if (strcmp(name, COMMIT_NAME) != 0 && strcmp(name, CLEARED_NAME) != 0)
            ok = disk->rename(disk, name, name + strlen(PREFIX), error);
    }
    return ok && rename_durably(disk, CLEARED_NAME, HF_CHECKPOINT_NAME, error);
}

static bool is_committed(const names *staged) {
    return find_name(staged, COMMIT_NAME) != NULL || find_name(staged, CLEARED_NAME) != NULL;
}

bool hf_import_committed(hf_disk *disk, bool *committed, hf_error *error) {
    names staged = {0};
    bool ok = list_staged(disk, &staged, error);
    *committed = ok && is_committed(&staged);
    free(staged.items);
    return ok;
}

bool hf_import_finish(hf_disk *disk, hf_error *error) {
    names staged = {0};
    bool ok = list_staged(disk, &staged, error);
    if (ok && find_name(&staged, COMMIT_NAME) != NULL) ok = remove_old_files(disk, error);
    if (ok && is_committed(&staged)) ok = move_in(disk, &staged, error);
    free(staged.items);
    return ok;
}
