#include "store/appender.h"

#define ZEROS_SIZE (512 * HF_KIB)

/* Sets room aside for a segment: less than usual when the disk is short, so that acks go on. */
static bool allocate(hf_appender *appender, hf_file *file, size_t entry_size, uint64_t *size,
                     hf_error *error) {
    uint64_t least = HF_DISK_BLOCK + entry_size;
    *size = hf_max(appender->segment_size, least);
    while (!appender->disk->allocate(file, *size, error)) {
        if (error->code != HF_ERR_FULL || *size == least) return false;
        *size = hf_max(hf_block_floor(*size / 4), least);
    }
    return true;
}

/* The file gets a segment's name only once its header is durable, so a bad header is damage. */
static bool prepare(hf_appender *appender, hf_file_id spare, const hf_segment_header *header,
                    size_t entry_size, uint64_t *size, hf_error *error) {
    hf_disk *disk = appender->disk;
    unsigned flags = HF_OPEN_DIRECT | (spare.number == 0 ? HF_OPEN_CREATE : HF_OPEN_WRITE);
    uint8_t *block = hf_alloc_aligned(HF_DISK_BLOCK, HF_DISK_BLOCK);
    hf_segment_header_encode(block, header);
    hf_file file = {0};
    bool ok = hf_file_open(disk, spare, flags, &file, error) &&
              allocate(appender, &file, entry_size, size, error) &&
              disk->write(&file, 0, block, HF_DISK_BLOCK, error) && disk->sync(&file, error);
    hf_file_close(&file);
    free(block);
    return ok;
}

static bool roll(hf_appender *appender, const hf_entry_header *first, hf_error *error) {
    hf_disk *disk = appender->disk;
    hf_file_close(&appender->segment);
    hf_segment_header header = {appender->header.number + 1, hf_mix(appender->seed++),
                                first->address};
    hf_file_id spare = {HF_FILE_SPARE, appender->spare.number};
    hf_file_id id = {HF_FILE_SEGMENT, header.number};
    hf_file_name from = hf_file_name_of(spare);
    hf_file_name to = hf_file_name_of(id);
    uint64_t size = 0;
    if (!prepare(appender, spare, &header, hf_entry_size(first), &size, error) ||
        !disk->rename(disk, from.text, to.text, error)) {
        return false;
    }
    appender->header = header;
    appender->segment_end = header.base + size - HF_DISK_BLOCK;
    appender->written_end = appender->spare.recycled ? appender->segment_end : header.base;
    appender->spare = (hf_spare){0};
    HF_VEC_PUSH(appender->created, (hf_new_segment){header.number, header.base, size});
    return disk->sync_folder(disk, error) && disk->space(disk, &appender->space, error) &&
           hf_file_open(disk, id, HF_OPEN_WRITE | HF_OPEN_DIRECT, &appender->segment, error);
}

static uint64_t end_of(const hf_sealed_entry *entry) {
    return entry->header.address + hf_entry_size(&entry->header);
}

/* A sync of blocks that were never written must also sync the file's map, which takes about as long
 * again. So a small write brings zeros for the next hundred. */
static bool write_ahead(hf_appender *appender, uint64_t end, hf_error *error) {
    static _Alignas(HF_DISK_BLOCK) uint8_t zeros[ZEROS_SIZE];
    size_t size = hf_block_floor(hf_min(appender->segment_size / 4, sizeof zeros));
    if (end < appender->written_end || end - appender->synced > size / 8) return true;
    size = hf_min(size, appender->segment_end - end);
    appender->written_end = end + size;
    uint64_t position = hf_segment_position(appender->header.base, end);
    return size == 0 || appender->disk->write(&appender->segment, position, zeros, size, error);
}

/* Writes and syncs those that fit the open segment. Returns how many, 0 on failure. */
static size_t write_some(hf_appender *appender, hf_sealed_entry *entries, size_t count,
                         hf_error *error) {
    hf_disk *disk = appender->disk;
    size_t written = 0;
    for (; written < count && end_of(&entries[written]) <= appender->segment_end; written++) {
        hf_sealed_entry *entry = &entries[written];
        entry->header.synced = appender->synced;
        hf_entry_header_encode(entry->data, appender->header.generation, &entry->header);
        uint64_t position = hf_segment_position(appender->header.base, entry->header.address);
        if (!disk->write(&appender->segment, position, entry->data, hf_entry_size(&entry->header),
                         error)) {
            return 0;
        }
    }
    uint64_t end = end_of(&entries[written - 1]);
    if (!write_ahead(appender, end, error) || !disk->sync(&appender->segment, error)) return 0;
    appender->sync_count++;
    appender->synced = end;
    return written;
}

/* Never empties the file: what it says must hold until there is something newer. */
static bool open_hint(hf_appender *appender, hf_error *error) {
    hf_disk *disk = appender->disk;
    return appender->hint.disk != NULL ||
           disk->open(disk, HF_SYNCED_NAME, HF_OPEN_WRITE, &appender->hint, error) ||
           (error->code == HF_ERR_MISSING &&
            disk->open(disk, HF_SYNCED_NAME, HF_OPEN_CREATE, &appender->hint, error) &&
            disk->sync_folder(disk, error));
}

static bool write_hint(hf_appender *appender, hf_error *error) {
    uint8_t hint[HF_SYNCED_SIZE];
    hf_synced_encode(hint, appender->synced);
    return open_hint(appender, error) &&
           appender->disk->write(&appender->hint, 0, hint, sizeof hint, error);
}

bool hf_appender_write_hint(hf_appender *appender, hf_error *error) {
    return write_hint(appender, error) || error->code == HF_ERR_FULL;
}

/* The hint goes back first, or the shorter journal would look damaged. */
static bool leave_cut_segment(hf_appender *appender, hf_error *error) {
    hf_file_close(&appender->segment);
    appender->was_cut =
        !write_hint(appender, error) || !appender->disk->sync(&appender->hint, error);
    return !appender->was_cut;
}

bool hf_appender_write(hf_appender *appender, hf_sealed_entry *entries, size_t count,
                       hf_error *error) {
    if (appender->was_cut && !leave_cut_segment(appender, error)) return false;
    for (size_t done = 0, written = 0; done < count; done += written) {
        bool fits =
            appender->segment.disk != NULL && end_of(&entries[done]) <= appender->segment_end;
        if (!fits && !roll(appender, &entries[done].header, error)) return false;
        written = write_some(appender, entries + done, count - done, error);
        if (written == 0 || !hf_appender_write_hint(appender, error)) return false;
    }
    return true;
}

void hf_appender_close(hf_appender *appender) {
    hf_file_close(&appender->segment);
    hf_file_close(&appender->hint);
    free(appender->created.items);
}
