#include "store/scan.h"

#include "store/segment.h"

typedef struct {
    bool (*visit)(void *context, const hf_stored *stored, hf_error *error);
    void *context;
} visitor;

/* `records` have been checked; they lie at `position` of `file`. */
static bool visit_records(hf_span records, const hf_file *file, uint64_t position, visitor to,
                          hf_error *error) {
    hf_reader reader = hf_reader_of(records);
    for (hf_record record; hf_record_next(&reader, &record);) {
        if (record.type >= HF_RECORD_FIRST_FOREIGN) continue;
        hf_stored stored;
        if (!hf_stored_read(&record, &reader, &stored)) {
            return hf_damaged(error, file->name, position, "bad message record");
        }
        if (!to.visit(to.context, &stored, error)) return false;
    }
    return true;
}

static bool scan_segment(hf_segment *segment, const hf_data_file *file, visitor to,
                         hf_error *error) {
    hf_entry_header entry;
    for (uint64_t address = file->base; address < file->end; address += hf_entry_size(&entry)) {
        hf_span records;
        if (!hf_segment_read_entry(segment, address, &entry, &records, error) ||
            !visit_records(records, &segment->scanner.file,
                           hf_segment_position(file->base, address), to, error)) {
            return false;
        }
    }
    return true;
}

/* Views the MESSAGE and APPEND at `position`, checked. */
static bool view_pair(hf_scanner *scanner, uint64_t position, hf_span *pair, hf_error *error) {
    *pair = (hf_span){0};
    for (int i = 0; i < 2; i++) {
        size_t start = pair->size;
        const uint8_t *data =
            hf_scanner_view(scanner, position, start + HF_RECORD_HEAD_SIZE, error);
        if (data == NULL) return false;
        size_t size = hf_record_size(data + start);
        data = hf_scanner_view(scanner, position, start + hf_min(size, HF_RECORD_SIZE_MAX), error);
        if (data == NULL) return false;
        if (size > HF_RECORD_SIZE_MAX || !hf_crc_holds(data + start, size)) {
            return hf_damaged(error, scanner->file.name, position + start, "bad record checksum");
        }
        *pair = (hf_span){data, start + size};
    }
    return true;
}

static bool scan_pack(hf_scanner *scanner, const hf_data_file *file, visitor to, hf_error *error) {
    hf_span pair;
    for (uint64_t position = 0; position < file->directory_at; position += pair.size) {
        if (!view_pair(scanner, position, &pair, error) ||
            !visit_records(pair, &scanner->file, position, to, error)) {
            return false;
        }
    }
    return true;
}

bool hf_scan_messages(hf_disk *disk, const hf_data_file *file,
                      bool (*visit)(void *context, const hf_stored *stored, hf_error *error),
                      void *context, hf_error *error) {
    visitor to = {visit, context};
    hf_segment segment;
    bool ok = file->id.kind == HF_FILE_SEGMENT
                  ? hf_segment_open(&segment, disk, file->id.number, error) &&
                        scan_segment(&segment, file, to, error)
                  : hf_scanner_open(&segment.scanner, disk, file->id, error) &&
                        scan_pack(&segment.scanner, file, to, error);
    hf_scanner_close(&segment.scanner);
    return ok;
}
