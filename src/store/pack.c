#include "store/pack.h"

#define STRETCH_SIZE (16 * HF_KIB)
#define WRITE_SIZE (256 * HF_KIB)
#define STRETCH_ROW_SIZE ((size_t)16)

static bool write_out(hf_pack_writer *writer, hf_error *error) {
    hf_disk *disk = writer->disk;
    hf_span bytes = hf_buf_span(&writer->unwritten);
    writer->unwritten.size = 0;
    return (writer->file.disk != NULL ||
            hf_file_open(disk, writer->packed.id, HF_OPEN_CREATE, &writer->file, error)) &&
           disk->write(&writer->file, writer->packed.size - bytes.size, bytes.data, bytes.size,
                       error);
}

bool hf_pack_writer_add(hf_pack_writer *writer, const hf_stored *stored, hf_error *error) {
    if (writer->unwritten.size >= WRITE_SIZE && !write_out(writer, error)) return false;
    uint64_t position = writer->packed.size;
    /* A large message gets a stretch of its own, so that its neighbours are read without it. */
    if (position + stored->whole.size > writer->stretch_end) {
        hf_buf_add_u64(&writer->directory, stored->handle);
        hf_buf_add_u64(&writer->directory, position);
        writer->stretch_end = position + STRETCH_SIZE;
    }
    hf_buf_add(&writer->unwritten, stored->whole);
    writer->packed.size += stored->whole.size;
    return true;
}

bool hf_pack_writer_finish(hf_pack_writer *writer, hf_error *error) {
    hf_data_file *packed = &writer->packed;
    if (packed->size == 0) return true;
    hf_record_add(&writer->unwritten, HF_RECORD_DIRECTORY, hf_buf_span(&writer->directory));
    packed->directory_at = packed->size;
    uint64_t filled = packed->size + HF_RECORD_HEAD_SIZE + writer->directory.size;
    packed->size = hf_block_ceil(filled);
    memset(hf_buf_extend(&writer->unwritten, packed->size - filled), 0, packed->size - filled);
    return write_out(writer, error) && writer->disk->sync(&writer->file, error);
}

void hf_pack_writer_destroy(hf_pack_writer *writer) {
    hf_file_close(&writer->file);
    hf_buf_free(&writer->unwritten);
    hf_buf_free(&writer->directory);
}

void hf_pack_reader_close(hf_pack_reader *reader) {
    hf_file_close(&reader->file);
    hf_buf_free(&reader->directory);
    hf_buf_free(&reader->stretch);
    *reader = (hf_pack_reader){0};
}

static bool read_into(hf_pack_reader *reader, hf_buf *buf, uint64_t from, uint64_t to,
                      hf_error *error) {
    buf->size = 0;
    return reader->file.disk->read(&reader->file, from, hf_buf_extend(buf, to - from), to - from,
                                   error);
}

static bool open_pack(hf_pack_reader *reader, hf_disk *disk, const hf_data_file *pack,
                      hf_error *error) {
    hf_pack_reader_close(reader);
    uint64_t size = 0;
    if (!hf_file_open(disk, pack->id, 0, &reader->file, error) ||
        !disk->size(&reader->file, &size, error)) {
        return false;
    }
    if (size < pack->size) return hf_damaged(error, reader->file.name, size, "the file ends early");
    if (!read_into(reader, &reader->directory, pack->directory_at, pack->size, error)) return false;
    hf_reader records = hf_reader_of(hf_buf_span(&reader->directory));
    hf_record record;
    if (!hf_record_next(&records, &record) || record.type != HF_RECORD_DIRECTORY ||
        !hf_record_intact(&record)) {
        return hf_damaged(error, reader->file.name, pack->directory_at, "bad directory");
    }
    reader->stretches = record.payload;
    reader->number = pack->id.number;
    return true;
}

/* Reads the stretch that would hold `handle`. */
static bool load_stretch(hf_pack_reader *reader, const hf_data_file *pack, uint64_t handle,
                         hf_error *error) {
    size_t count = reader->stretches.size / STRETCH_ROW_SIZE;
    size_t after = 0;
    for (size_t high = count; after < high;) {
        size_t middle = (after + high) / 2;
        if (hf_load_u64(reader->stretches.data + middle * STRETCH_ROW_SIZE) > handle) {
            high = middle;
        } else {
            after = middle + 1;
        }
    }
    const uint8_t *next = reader->stretches.data + after * STRETCH_ROW_SIZE;
    uint64_t from = after > 0 ? hf_load_u64(next - 8) : 0;
    uint64_t to = after < count ? hf_load_u64(next + 8) : pack->directory_at;
    if (from > to || to > pack->directory_at) {
        return hf_damaged(error, reader->file.name, pack->directory_at, "bad directory");
    }
    reader->unread_to = 0;
    if (!read_into(reader, &reader->stretch, from, to, error)) return false;
    reader->stretch_end = to;
    reader->unread = hf_reader_of(hf_buf_span(&reader->stretch));
    reader->unread_to = after < count ? hf_load_u64(next) : UINT64_MAX;
    return true;
}

bool hf_pack_read(hf_pack_reader *reader, hf_disk *disk, const hf_data_file *pack, uint64_t handle,
                  hf_span *record, uint64_t *position, hf_error *error) {
    if (reader->number != pack->id.number && !open_pack(reader, disk, pack, error)) return false;
    if ((handle < reader->unread_from || handle >= reader->unread_to) &&
        !load_stretch(reader, pack, handle, error)) {
        return false;
    }
    reader->unread_from = handle + 1;
    for (hf_record next;;) {
        *position = reader->stretch_end - reader->unread.left;
        if (!hf_record_next(&reader->unread, &next)) break;
        if (next.type == HF_RECORD_MESSAGE && next.payload.size >= HF_MESSAGE_HEAD_SIZE &&
            hf_load_u64(next.payload.data) == handle) {
            *record = next.whole;
            return true;
        }
    }
    return hf_damaged(error, reader->file.name, reader->stretch_end - reader->stretch.size,
                      "a message is missing from the records that start here");
}
