#include "store/fetch.h"

#include <inttypes.h>

#include "store/pack.h"
#include "store/segment.h"

/* Reading through a gap up to this size beats a second read. */
#define GAP_MAX (8 * HF_KIB)
/* Shorter stretches go through the page cache, where the other logs in between will find theirs. */
#define DIRECT_SIZE_MIN (64 * HF_KIB)

/* Moves on to the next index that may have `key`. False when there is none. */
static bool try_next_index(hf_index_cursor *cursor, const hf_catalog *catalog, size_t *next,
                           hf_key key) {
    for (; *next < catalog->indexes.count; ++*next) {
        const hf_index *index = &catalog->indexes.items[*next];
        if (index->table != HF_TABLE_OFFSETS || hf_key_compare(key, index->last) > 0 ||
            hf_key_compare((hf_key){key.first, key.second, UINT64_MAX}, index->first) < 0) {
            continue;
        }
        hf_file_close(&cursor->file);
        cursor->index = *index;
        cursor->ended = false;
        cursor->slot = cursor->row_count = 0;
        ++*next;
        return true;
    }
    return false;
}

static bool look_up(hf_fetch *fetch, hf_index_cursor *cursor, const hf_catalog *catalog,
                    hf_error *error) {
    size_t next_index = 0;
    size_t size = 0;
    for (size_t i = 0; i < fetch->offsets.count; i++) {
        hf_range wanted = fetch->offsets.items[i];
        for (hf_key key = {fetch->log, wanted.first, 0}; key.second < wanted.end;) {
            if (!hf_index_seek(cursor, key, error)) return false;
            if (!cursor->ended && cursor->key.first == key.first &&
                cursor->key.second == key.second) {
                hf_row row = hf_row_decode(cursor->row);
                HF_VEC_PUSH(fetch->rows, row);
                size += fetch->locations_only ? 0 : row.at.size;
                if (size >= fetch->size_max) return true;
                key.second++;
            } else if (!try_next_index(cursor, catalog, &next_index, key)) {
                return hf_fail(error, HF_ERR_DAMAGED,
                               "no index has offset %" PRIu64 " of log %" PRIu64, key.second,
                               key.first);
            }
        }
    }
    return true;
}

bool hf_fetch_locate(hf_fetch *fetch, hf_disk *disk, const hf_catalog *catalog, hf_error *error) {
    hf_index_cursor cursor = {.disk = disk, .ended = true};
    bool ok = look_up(fetch, &cursor, catalog, error);
    hf_file_close(&cursor.file);
    return ok;
}

/* Neighbouring rows that one read fetches. */
typedef struct {
    const hf_data_file *file;
    size_t first_row, end_row;
    uint64_t from, to; /* Addresses. */
    size_t data_at;
    bool direct;
} stretch;

typedef HF_VEC(stretch) stretches;

static bool is_growing(const hf_data_file *file) {
    return file->end == HF_OPEN_END;
}

/* Groups the rows that fit `size_max`, and sizes the result. */
static bool plan(hf_fetch *fetch, const hf_catalog *catalog, stretches *reads, hf_error *error) {
    for (size_t i = 0; i < fetch->rows.count && fetch->size < fetch->size_max;) {
        const hf_row *row = &fetch->rows.items[i];
        const hf_data_file *file = hf_catalog_find(catalog, row->at.handle);
        if (file == NULL || row->at.size < HF_RECORD_HEAD_SIZE ||
            row->at.size > hf_min(file->size, HF_RECORD_SIZE_MAX)) {
            return hf_fail(error, HF_ERR_DAMAGED, "no file has offset %" PRIu64 " of log %" PRIu64,
                           row->key.offset, row->key.log);
        }
        stretch read = {file,        i,    i + 1, row->at.handle, row->at.handle + row->at.size,
                        fetch->size, false};
        for (; file->id.kind == HF_FILE_SEGMENT && read.end_row < fetch->rows.count;
             read.end_row++) {
            row = &fetch->rows.items[read.end_row];
            if (row->at.handle - read.to > GAP_MAX || row->at.handle >= file->end ||
                row->at.size < HF_RECORD_HEAD_SIZE || row->at.size > fetch->size_max ||
                row->at.handle + row->at.size - read.from > fetch->size_max - fetch->size) {
                break;
            }
            read.to = row->at.handle + row->at.size;
        }
        read.direct = file->id.kind == HF_FILE_SEGMENT && read.to - read.from >= DIRECT_SIZE_MIN;
        if (read.direct) {
            read.from = hf_block_floor(read.from);
            read.to = hf_block_ceil(read.to);
            read.data_at = hf_block_ceil(read.data_at);
        }
        fetch->size = read.data_at + (read.to - read.from);
        HF_VEC_PUSH(*reads, read);
        i = read.end_row;
    }
    return true;
}

typedef struct {
    hf_disk *disk;
    hf_pack_reader pack;
    hf_file segment;
    const stretch *opened_for;
} open_files;

/* Fills the stretch's part of the result, and tells where in its file it came from. */
static bool read_stretch(open_files *open, const stretch *read, uint8_t *into, uint64_t *position,
                         hf_error *error) {
    const hf_data_file *file = read->file;
    size_t size = read->to - read->from;
    if (file->id.kind == HF_FILE_PACK) {
        hf_span record;
        if (!hf_pack_read(&open->pack, open->disk, file, read->from, &record, position, error)) {
            return false;
        }
        if (record.size != size)
            return hf_damaged(error, open->pack.file.name, *position, "bad message size");
        memcpy(into, record.data, size);
        return true;
    }
    const stretch *last = open->opened_for;
    if (last == NULL || last->file != file || last->direct != read->direct) {
        hf_file_close(&open->segment);
        unsigned flags =
            (read->direct ? HF_OPEN_DIRECT : 0U) | (is_growing(file) ? HF_OPEN_GROWING : 0U);
        if (!hf_file_open(open->disk, file->id, flags, &open->segment, error)) return false;
        open->opened_for = read;
    }
    *position = hf_segment_position(file->base, read->from);
    return open->disk->read(&open->segment, *position, into, size, error);
}

static bool holds_message(const uint8_t *data, const hf_row *row) {
    hf_reader reader = {data, row->at.size, false};
    hf_record record;
    hf_message message;
    uint64_t handle = 0;
    return hf_record_next(&reader, &record) && reader.left == 0 && hf_record_intact(&record) &&
           record.type == HF_RECORD_MESSAGE &&
           hf_message_decode(record.payload, &handle, &message) && handle == row->at.handle;
}

static bool read_all(hf_fetch *fetch, const stretches *reads, open_files *open, hf_error *error) {
    for (size_t i = 0; i < reads->count; i++) {
        const stretch *read = &reads->items[i];
        uint8_t *data = fetch->data + read->data_at;
        uint64_t position = 0;
        if (!read_stretch(open, read, data, &position, error)) return false;
        for (size_t r = read->first_row; r < read->end_row; r++) {
            const hf_row *row = &fetch->rows.items[r];
            size_t within = row->at.handle - read->from;
            if (!holds_message(data + within, row)) {
                hf_file_name name = hf_file_name_of(read->file->id);
                return hf_damaged(error, name.text, position + within, "bad message checksum");
            }
            HF_VEC_PUSH(fetch->messages, (hf_fetched){row->key.offset, row->at, data + within});
        }
    }
    return true;
}

static bool read_messages(hf_fetch *fetch, hf_disk *disk, const hf_catalog *catalog,
                          hf_error *error) {
    stretches reads = {0};
    bool ok = plan(fetch, catalog, &reads, error);
    fetch->memory = hf_realloc(NULL, fetch->size + HF_DISK_BLOCK);
    fetch->data = hf_block_align(fetch->memory);

    open_files open = {.disk = disk};
    ok &= read_all(fetch, &reads, &open, error);
    hf_file_close(&open.segment);
    hf_pack_reader_close(&open.pack);
    free(reads.items);
    return ok;
}

bool hf_fetch_run(hf_fetch *fetch, hf_disk *disk, const hf_catalog *catalog, hf_error *error) {
    /* Each step goes on with what the one before could get, and an earlier message's fault wins. */
    bool ok = hf_fetch_locate(fetch, disk, catalog, error);
    fetch->messages.items =
        hf_grow(NULL, &fetch->messages.capacity, fetch->rows.count, sizeof(hf_fetched));
    for (size_t i = 0; fetch->locations_only && i < fetch->rows.count; i++) {
        const hf_row *row = &fetch->rows.items[i];
        HF_VEC_PUSH(fetch->messages, (hf_fetched){row->key.offset, row->at, NULL});
    }
    if (!fetch->locations_only) ok &= read_messages(fetch, disk, catalog, error);
    free(fetch->offsets.items);
    free(fetch->rows.items);
    return ok;
}
