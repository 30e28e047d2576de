#include "store/snapshot.h"

#define HEAD_SIZE ((size_t)HF_PREAMBLE_SIZE + 8)
#define COPY_SIZE_MAX ((size_t)INT32_MAX)

static void add_range(hf_buf *image, hf_range range) {
    hf_buf_add_u64(image, range.first);
    hf_buf_add_u64(image, range.end);
}

static hf_range read_range(hf_reader *reader) {
    uint64_t first = hf_read_u64(reader);
    return (hf_range){first, hf_read_u64(reader)};
}

static void add_file(hf_buf *image, const hf_data_file *file) {
    hf_buf_add_u8(image, (uint8_t)file->id.kind);
    hf_buf_add_u64(image, file->id.number);
    add_range(image, (hf_range){file->base, file->end});
    hf_buf_add_u64(image, file->size);
    hf_buf_add_u64(image, file->directory_at);
    hf_buf_add_u64(image, file->first_index);
    hf_buf_add_u64(image, file->usage.unlisted_bytes);
    hf_buf_add_u8(image, (uint8_t)file->usage.extents.count);
    for (size_t i = 0; i < file->usage.extents.count; i++) {
        const hf_extent *extent = &file->usage.extents.items[i];
        hf_buf_add_u64(image, extent->log);
        add_range(image, extent->offsets);
        hf_buf_add_u64(image, extent->count);
        hf_buf_add_u64(image, extent->bytes);
    }
}

static bool read_file(hf_reader *reader, hf_catalog *catalog) {
    hf_data_file file = {.id.kind = hf_read_u8(reader)};
    file.id.number = hf_read_u64(reader);
    file.base = hf_read_u64(reader);
    file.end = hf_read_u64(reader);
    file.size = hf_read_u64(reader);
    file.directory_at = hf_read_u64(reader);
    file.first_index = hf_read_u64(reader);
    file.usage.unlisted_bytes = hf_read_u64(reader);
    for (size_t count = hf_read_u8(reader); count > 0; count--) {
        hf_extent extent = {.log = hf_read_u64(reader)};
        extent.offsets = read_range(reader);
        extent.count = hf_read_u64(reader);
        extent.bytes = hf_read_u64(reader);
        HF_VEC_PUSH(file.usage.extents, extent);
    }
    size_t count = catalog->files.count;
    bool in_order = count == 0 || catalog->files.items[count - 1].end <= file.base;
    HF_VEC_PUSH(catalog->files, file);
    return in_order && file.id.kind <= HF_FILE_PACK && file.base <= file.end &&
           file.base % HF_DISK_BLOCK == 0 && file.directory_at < file.size &&
           file.usage.extents.count <= HF_USAGE_EXTENTS_MAX;
}

static void add_log(hf_buf *image, const hf_message_log *log) {
    hf_buf_add_u64(image, log->id);
    hf_buf_add_u64(image, log->end);
    hf_buf_add_u64(image, log->bytes_end);
    hf_ranges_encode(&log->live, image);
}

static bool read_log(hf_reader *reader, hf_logs *logs) {
    uint64_t id = hf_read_u64(reader);
    if (hf_logs_find(logs, id) != NULL) return false;
    hf_message_log *log = hf_logs_open(logs, id);
    log->next = log->end = hf_read_u64(reader);
    log->bytes_next = log->bytes_end = hf_read_u64(reader);
    hf_ranges_decode(reader, &log->live);
    logs->live_count += log->live.size;
    return log->end <= INT64_MAX && hf_ranges_next(&log->live, log->end).end == 0;
}

void hf_snapshot_add_index(hf_buf *image, const hf_index *index) {
    hf_buf_add_u64(image, index->number);
    hf_buf_add_u8(image, (uint8_t)index->table);
    hf_buf_add_u64(image, index->block_count);
    hf_buf_add_u64(image, index->row_count);
    hf_put_key(hf_put_key(hf_buf_extend(image, 2 * HF_KEY_SIZE), index->first), index->last);
    hf_buf_add_u64(image, index->mean_third);
}

static bool read_index(hf_reader *reader, hf_catalog *catalog) {
    hf_index index = {.number = hf_read_u64(reader)};
    index.table = hf_read_u8(reader);
    index.block_count = hf_read_u64(reader);
    index.row_count = hf_read_u64(reader);
    index.first = hf_read_key(reader);
    index.last = hf_read_key(reader);
    index.mean_third = hf_read_u64(reader);
    HF_VEC_PUSH(catalog->indexes, index);
    return index.table < HF_TABLE_COUNT && index.block_count > 0 &&
           index.block_count <= INT64_MAX / HF_DISK_BLOCK;
}

void hf_snapshot_encode(hf_buf *image, const hf_snapshot *snapshot, const hf_catalog *catalog,
                        const hf_logs *logs) {
    hf_put_preamble(hf_buf_extend(image, HEAD_SIZE));
    hf_buf_add_u64(image, snapshot->mark.address);
    hf_buf_add_u64(image, snapshot->mark.term);
    hf_buf_add_u64(image, snapshot->mark.index);
    hf_buf_add_u64(image, snapshot->next_file_number);
    hf_buf_add_u64(image, catalog->terms.count);
    for (size_t i = 0; i < catalog->terms.count; i++) {
        hf_buf_add_u64(image, catalog->terms.items[i].first_index);
        hf_buf_add_u64(image, catalog->terms.items[i].term);
    }
    hf_buf_add_u64(image, catalog->files.count);
    for (size_t i = 0; i < catalog->files.count; i++) add_file(image, &catalog->files.items[i]);
    hf_buf_add_u64(image, hf_map_count(&logs->by_id));
    HF_MAP_EACH (entry, &logs->by_id) add_log(image, HF_CONTAINER(entry, hf_message_log, entry));
    hf_buf_add_str32(image, snapshot->machine_records);
    for (size_t i = 0; i < catalog->indexes.count; i++) {
        hf_snapshot_add_index(image, &catalog->indexes.items[i]);
    }
}

/* The journal goes on in the last file, from the mark. */
static bool mark_fits(hf_journal_mark mark, const hf_catalog *catalog) {
    if (mark.address % HF_DISK_BLOCK != 0 || mark.address > INT64_MAX || mark.index > INT64_MAX) {
        return false;
    }
    if (catalog->files.count == 0) return mark.address == 0;
    const hf_data_file *last = &catalog->files.items[catalog->files.count - 1];
    return last->id.kind == HF_FILE_SEGMENT && last->base <= mark.address &&
           last->end == HF_OPEN_END;
}

static bool decode(hf_span payload, hf_snapshot *snapshot, hf_catalog *catalog, hf_logs *logs) {
    hf_reader reader = hf_reader_of(payload);
    snapshot->mark.address = hf_read_u64(&reader);
    snapshot->mark.term = hf_read_u64(&reader);
    snapshot->mark.index = hf_read_u64(&reader);
    snapshot->next_file_number = hf_read_u64(&reader);
    for (uint64_t count = hf_read_u64(&reader); count > 0 && !reader.failed; count--) {
        hf_term_start start = {.first_index = hf_read_u64(&reader)};
        start.term = hf_read_u64(&reader);
        HF_VEC_PUSH(catalog->terms, start);
    }
    for (uint64_t count = hf_read_u64(&reader); count > 0 && !reader.failed; count--) {
        if (!read_file(&reader, catalog)) return false;
    }
    for (uint64_t count = hf_read_u64(&reader); count > 0 && !reader.failed; count--) {
        if (!read_log(&reader, logs)) return false;
    }
    snapshot->machine_records = hf_read_str32(&reader);
    while (reader.left > 0) {
        if (!read_index(&reader, catalog)) return false;
    }
    return !reader.failed && mark_fits(snapshot->mark, catalog);
}

bool hf_snapshot_write(hf_disk *disk, hf_buf *image, hf_error *error) {
    size_t filled = image->size;
    HF_ASSERT(filled <= COPY_SIZE_MAX);
    hf_put_u32(image->data + HF_PREAMBLE_SIZE + 4, (uint32_t)(filled - HEAD_SIZE));
    hf_crc_seal(image->data + HF_PREAMBLE_SIZE, filled - HF_PREAMBLE_SIZE);
    size_t size = hf_block_ceil(filled);
    memset(hf_buf_extend(image, size - filled), 0, size - filled);

    uint8_t *second = hf_buf_extend(image, size);
    memcpy(second, image->data, size);
    return hf_file_write_whole(disk, HF_CHECKPOINT_DRAFT_NAME, hf_buf_span(image), error) &&
           disk->sync_folder(disk, error) &&
           disk->rename(disk, HF_CHECKPOINT_DRAFT_NAME, HF_CHECKPOINT_NAME, error) &&
           disk->sync_folder(disk, error);
}

static bool read_whole(hf_disk *disk, hf_buf *image, hf_error *error) {
    hf_file file = {0};
    uint64_t size = 0;
    bool ok =
        disk->open(disk, HF_CHECKPOINT_NAME, 0, &file, error) && disk->size(&file, &size, error);
    size = hf_min(size, 2 * COPY_SIZE_MAX);
    ok = ok && disk->read(&file, 0, hf_buf_extend(image, size), size, error);
    hf_file_close(&file);
    return ok;
}

/* The payload of the copy at `position`; empty when it is not whole and of our format. */
static hf_span payload_at(const hf_buf *image, size_t position) {
    if (image->size - position < HEAD_SIZE) return (hf_span){0};
    const uint8_t *head = image->data + position;
    size_t size = hf_load_u32(head + HF_PREAMBLE_SIZE + 4);
    if (hf_preamble_version(head) != HF_FORMAT_VERSION ||
        size > hf_min(image->size - position, COPY_SIZE_MAX) - HEAD_SIZE ||
        !hf_crc_holds(head + HF_PREAMBLE_SIZE, size + HEAD_SIZE - HF_PREAMBLE_SIZE)) {
        return (hf_span){0};
    }
    return (hf_span){head + HEAD_SIZE, size};
}

bool hf_snapshot_read(hf_disk *disk, hf_buf *image, hf_snapshot *snapshot, hf_catalog *catalog,
                      hf_logs *logs, hf_error *error) {
    if (!read_whole(disk, image, error)) return false;
    hf_span first = payload_at(image, 0);
    hf_span second = payload_at(image, image->size / 2);
    uint32_t version = image->size >= HF_PREAMBLE_SIZE ? hf_preamble_version(image->data) : 0;
    if (first.size == 0 && second.size == 0) {
        if (version > HF_FORMAT_VERSION) return hf_too_new(error, HF_CHECKPOINT_NAME, version);
        return hf_damaged(error, HF_CHECKPOINT_NAME, 0, "bad checksum in both copies");
    }
    if (!decode(first.size > 0 ? first : second, snapshot, catalog, logs)) {
        return hf_damaged(error, HF_CHECKPOINT_NAME, 0, "its contents make no sense");
    }
    error->code = HF_OK;
    if (first.size == 0 || second.size == 0) {
        (void)hf_damaged(error, HF_CHECKPOINT_NAME, first.size == 0 ? 0 : image->size / 2,
                         "bad checksum in one of its two copies");
    }
    return true;
}
