#include "store/segment.h"

enum {
    SEGMENT_FIELDS_SIZE = 28
};

void hf_segment_header_encode(uint8_t *block, const hf_segment_header *header) {
    memset(block, 0, HF_DISK_BLOCK);
    uint8_t *fields = hf_put_preamble(block);
    hf_put_u64(hf_put_u64(hf_put_u64(fields + 4, header->number), header->generation),
               header->base);
    hf_crc_seal(fields, SEGMENT_FIELDS_SIZE);
}

bool hf_segment_open(hf_segment *segment, hf_disk *disk, uint64_t number, hf_error *error) {
    hf_scanner *scanner = &segment->scanner;
    if (!hf_scanner_open(scanner, disk, (hf_file_id){HF_FILE_SEGMENT, number}, error)) return false;
    const uint8_t *block = hf_scanner_view(scanner, 0, HF_DISK_BLOCK, error);
    if (block == NULL) return false;
    /* The checkpoint, read first, has already refused a newer format. */
    const uint8_t *fields = block + HF_PREAMBLE_SIZE;
    segment->header = (hf_segment_header){hf_load_u64(fields + 4), hf_load_u64(fields + 12),
                                          hf_load_u64(fields + 20)};
    if (hf_preamble_version(block) != HF_FORMAT_VERSION ||
        !hf_crc_holds(fields, SEGMENT_FIELDS_SIZE) || segment->header.number != number ||
        segment->header.base % HF_DISK_BLOCK != 0 || segment->header.base > INT64_MAX) {
        return hf_damaged(error, scanner->file.name, 0, "bad segment header");
    }
    return true;
}

void hf_entry_header_encode(uint8_t *at, uint64_t generation, const hf_entry_header *entry) {
    uint8_t *next = hf_put_u64(hf_put_u32(at + 4, (uint32_t)entry->payload_size), generation);
    next = hf_put_u64(hf_put_u64(hf_put_u64(next, entry->address), entry->term), entry->index);
    hf_put_u64(hf_put_u64(hf_put_u64(next, entry->synced), entry->digest), entry->committed);
    hf_crc_seal(at, HF_ENTRY_HEAD_SIZE);
}

bool hf_segment_read_header(hf_segment *segment, uint64_t address, hf_entry_header *entry,
                            hf_error *error) {
    uint64_t position = hf_segment_position(segment->header.base, address);
    const uint8_t *at = hf_scanner_view(&segment->scanner, position, HF_ENTRY_HEAD_SIZE, error);
    if (at == NULL) return false;
    *entry = (hf_entry_header){
        .payload_size = hf_load_u32(at + 4),
        .address = hf_load_u64(at + 16),
        .term = hf_load_u64(at + 24),
        .index = hf_load_u64(at + 32),
        .synced = hf_load_u64(at + 40),
        .digest = hf_load_u64(at + 48),
        .committed = hf_load_u64(at + 56),
    };
    if (hf_load_u64(at + 8) != segment->header.generation || entry->address != address ||
        !hf_crc_holds(at, HF_ENTRY_HEAD_SIZE)) {
        return hf_damaged(error, segment->scanner.file.name, position, "bad entry header");
    }
    return true;
}

bool hf_segment_read_entry(hf_segment *segment, uint64_t address, hf_entry_header *entry,
                           hf_span *records, hf_error *error) {
    if (!hf_segment_read_header(segment, address, entry, error)) return false;
    const char *name = segment->scanner.file.name;
    uint64_t position = hf_segment_position(segment->header.base, address);
    const uint8_t *at = hf_scanner_view(&segment->scanner, position, hf_entry_size(entry), error);
    if (at == NULL) return false;

    *records = (hf_span){at + HF_ENTRY_HEAD_SIZE, entry->payload_size};
    uint64_t digest = 0;
    for (hf_reader reader = hf_reader_of(*records); reader.left > 0;) {
        uint64_t record_position = position + (uint64_t)(reader.next - at);
        hf_record record;
        if (!hf_record_next(&reader, &record) || !hf_record_intact(&record)) {
            return hf_damaged(error, name, record_position, "bad record checksum");
        }
        digest = hf_digest_add(digest, record.whole.data);
    }
    return digest == entry->digest || hf_damaged(error, name, position, "bad entry checksum");
}

bool hf_segment_look_ahead(hf_segment *segment, uint64_t address, bool *found, uint64_t *synced,
                           hf_error *error) {
    for (; hf_segment_position(segment->header.base, address) < segment->scanner.size;
         address += HF_DISK_BLOCK) {
        hf_entry_header entry;
        hf_error why_not;
        if (hf_segment_read_header(segment, address, &entry, &why_not)) {
            *found = true;
            *synced = hf_max(*synced, entry.synced);
        } else if (why_not.code != HF_ERR_DAMAGED) {
            *error = why_not;
            return false;
        }
    }
    return true;
}

bool hf_segment_infer_header(hf_segment *segment, uint64_t base_min) {
    hf_error ignored;
    for (uint64_t skipped = 0;; skipped += HF_DISK_BLOCK) {
        const uint8_t *at = hf_scanner_view(&segment->scanner, HF_DISK_BLOCK + skipped,
                                            HF_ENTRY_HEAD_SIZE, &ignored);
        if (at == NULL) return false;
        uint64_t address = hf_load_u64(at + 16);
        if (hf_crc_holds(at, HF_ENTRY_HEAD_SIZE) && address % HF_DISK_BLOCK == 0 &&
            address >= base_min + skipped && address <= INT64_MAX) {
            segment->header.generation = hf_load_u64(at + 8);
            segment->header.base = address - skipped;
            return true;
        }
    }
}

bool hf_segment_header_remains(hf_segment *segment, uint64_t address) {
    hf_error ignored;
    const uint8_t *at =
        hf_scanner_view(&segment->scanner, hf_segment_position(segment->header.base, address),
                        HF_ENTRY_HEAD_SIZE, &ignored);
    return at != NULL &&
           (hf_load_u64(at + 8) == segment->header.generation || hf_load_u64(at + 16) == address);
}

void hf_synced_encode(uint8_t *at, uint64_t address) {
    hf_put_u64(at + 4, address);
    hf_crc_seal(at, HF_SYNCED_SIZE);
}

bool hf_synced_read(hf_disk *disk, uint64_t *address, hf_error *error) {
    hf_error why_not = {0};
    uint8_t hint[HF_SYNCED_SIZE];
    bool whole = hf_file_read_start(disk, HF_SYNCED_NAME, hint, sizeof hint, &why_not);
    *address = whole && hf_crc_holds(hint, sizeof hint) ? hf_load_u64(hint + 4) : 0;
    if (whole || why_not.code == HF_ERR_MISSING || why_not.code == HF_ERR_DAMAGED) return true;
    *error = why_not;
    return false;
}
