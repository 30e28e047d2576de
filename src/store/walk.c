/* A record's checksum does not say where it belongs: a body may contain one, and a recycled file
 * has old ones. So after damage the walk resumes only where the bad record provably ends, at a
 * MESSAGE whose handle fits its place, or at an entry header. */
#include "store/walk.h"

typedef struct {
    const hf_data_file *file;
    hf_segment segment; /* Of a pack, only the scanner. */
    hf_walk_visit *visit;
    void *context;
    hf_error *error;
    bool stopped;
    uint64_t next_handle; /* After the last message found. */
    uint64_t hole_count, digest;

    /* The records being walked. */
    uint64_t end;
    bool padded; /* Their size is unknown: zeros may come before `end`. */
} walk;

static bool is_segment(const walk *self) {
    return self->file->id.kind == HF_FILE_SEGMENT;
}

static uint64_t address_at(const walk *self, uint64_t position) {
    return self->file->base + hf_max(position, HF_DISK_BLOCK) - HF_DISK_BLOCK;
}

static void tell(walk *self, hf_finding found) {
    found.file = self->file->id;
    self->stopped = self->stopped || !self->visit(self->context, &found, self->error);
}

static void tell_damage(walk *self, hf_finding found, const char *what) {
    hf_error damage;
    hf_file_name name = hf_file_name_of(self->file->id);
    (void)hf_damaged(&damage, name.text, found.position, what);
    found.damage = &damage;
    self->hole_count += found.kind == HF_FOUND_HOLE;
    tell(self, found);
}

static hf_finding hole_at(const walk *self, uint64_t position) {
    uint64_t first_handle = is_segment(self) ? address_at(self, position) : self->next_handle;
    return (hf_finding){.kind = HF_FOUND_HOLE, .position = position, .first_handle = first_handle};
}

static void tell_hole(walk *self, uint64_t position, const char *what) {
    tell_damage(self, hole_at(self, position), what);
}

static void tell_flaw(walk *self, uint64_t position, const char *what) {
    tell_damage(self, (hf_finding){.kind = HF_FOUND_FLAW, .position = position}, what);
}

/* ---- Records ---- */

/* Until the next view. NULL when it would pass the end. */
static const uint8_t *view(walk *self, uint64_t position, size_t size) {
    hf_error ignored;
    if (position > self->end || size > hf_min(self->end - position, 2 * HF_RECORD_SIZE_MAX)) {
        return NULL;
    }
    return hf_scanner_view(&self->segment.scanner, position, size, &ignored);
}

static bool intact_at(walk *self, uint64_t position, hf_record *record) {
    const uint8_t *head = view(self, position, HF_RECORD_HEAD_SIZE);
    if (head == NULL) return false;
    size_t size = hf_record_size(head);
    hf_reader reader = {view(self, position, size), size, false};
    return reader.next != NULL && hf_record_next(&reader, record) && hf_record_intact(record);
}

static bool records_end_at(walk *self, uint64_t position) {
    if (position == self->end) return true;
    if (!self->padded || hf_block_ceil(position) != self->end) return false;
    size_t size = self->end - position;
    const uint8_t *rest = view(self, position, size);
    return rest != NULL && rest[0] == 0 && memcmp(rest, rest + 1, size - 1) == 0;
}

static bool is_boundary(walk *self, uint64_t position) {
    hf_record record;
    return records_end_at(self, position) || intact_at(self, position, &record);
}

static bool handle_fits(const walk *self, uint64_t handle, uint64_t position) {
    if (is_segment(self)) return handle == address_at(self, position);
    return handle >= self->next_handle && handle < hf_min(self->file->end, INT64_MAX);
}

static uint64_t next_message(walk *self, uint64_t position) {
    for (;; position++) {
        const uint8_t *head = view(self, position, HF_RECORD_HEAD_SIZE + HF_MESSAGE_HEAD_SIZE);
        if (head == NULL) return self->end;
        hf_record record;
        if (head[HF_RECORD_HEAD_SIZE - 1] == HF_RECORD_MESSAGE &&
            handle_fits(self, hf_load_u64(head + HF_RECORD_HEAD_SIZE), position) &&
            intact_at(self, position, &record)) {
            return position;
        }
    }
}

static bool holds_with_size(walk *self, uint64_t position, size_t payload_size) {
    size_t size = HF_RECORD_HEAD_SIZE + payload_size;
    const uint8_t *data = size <= HF_RECORD_SIZE_MAX ? view(self, position, size) : NULL;
    if (data == NULL) return false;
    uint8_t *copy = hf_alloc(size);
    memcpy(copy, data, size);
    hf_record_seal(copy, copy[HF_RECORD_HEAD_SIZE - 1], payload_size);
    bool holds = hf_load_u32(copy) == hf_load_u32(data);
    free(copy);
    return holds;
}

/* Where the bad record at `position` ends, or 0. A flipped bit in its size often points at some
 * later record, so the checksum is asked about that first. */
static uint64_t bad_record_end(walk *self, uint64_t position) {
    const uint8_t *head = view(self, position, HF_RECORD_HEAD_SIZE);
    if (head == NULL) return 0;
    size_t claimed = hf_record_size(head) - HF_RECORD_HEAD_SIZE;
    uint64_t payload_at = position + HF_RECORD_HEAD_SIZE;
    for (size_t bit = 1; bit <= UINT32_MAX; bit *= 2) {
        size_t size = claimed ^ bit;
        if (is_boundary(self, payload_at + size) && holds_with_size(self, position, size)) {
            return payload_at + size;
        }
    }
    return is_boundary(self, payload_at + claimed) ? payload_at + claimed : 0;
}

/* Each of the next three returns where to go on. A bad APPEND takes along its MESSAGE, at `from`.
 */
static uint64_t pass_bad_record(walk *self, uint64_t from, uint64_t position) {
    hf_finding hole = hole_at(self, from);
    hole.position = position;
    uint64_t next = bad_record_end(self, position);
    hf_record append;
    if (next == 0) {
        next = next_message(self, position + 1);
    } else if (intact_at(self, next, &append) && append.type == HF_RECORD_APPEND &&
               append.payload.size % HF_PLACEMENT_SIZE == HF_APPEND_HEAD_SIZE) {
        hole.placements = (hf_span){append.payload.data + HF_APPEND_HEAD_SIZE,
                                    append.payload.size - HF_APPEND_HEAD_SIZE};
        next += append.whole.size;
    }
    tell_damage(self, hole, "bad record checksum");
    return next;
}

static uint64_t pass_message(walk *self, uint64_t position, size_t message_size) {
    hf_record record;
    if (!intact_at(self, position + message_size, &record)) {
        return pass_bad_record(self, position, position + message_size);
    }
    self->digest = hf_digest_add(self->digest, record.whole.data);
    size_t size = message_size + record.whole.size;
    hf_reader reader = {view(self, position, size), size, false};
    hf_stored stored;
    if (reader.next == NULL || !hf_record_next(&reader, &record) ||
        !hf_stored_read(&record, &reader, &stored) || !handle_fits(self, stored.handle, position)) {
        tell_hole(self, position, "bad message record");
        return next_message(self, position + message_size);
    }
    self->next_handle = stored.handle + 1;
    tell(self, (hf_finding){.kind = HF_FOUND_MESSAGE, .position = position, .stored = &stored});
    return position + size;
}

static uint64_t pass_record(walk *self, uint64_t position) {
    hf_record record;
    if (!intact_at(self, position, &record)) return pass_bad_record(self, position, position);
    self->digest = hf_digest_add(self->digest, record.whole.data);
    if (record.type == HF_RECORD_MESSAGE) return pass_message(self, position, record.whole.size);
    if (record.type == HF_RECORD_DIRECTORY && !is_segment(self)) return self->end;
    if (record.type >= HF_RECORD_FIRST_FOREIGN && is_segment(self)) {
        tell(self, (hf_finding){.kind = HF_FOUND_RECORD, .position = position, .record = &record});
    } else {
        tell_hole(self, position, "the record does not belong here");
    }
    return position + record.whole.size;
}

static void walk_records(walk *self, uint64_t position) {
    while (!self->stopped && position < self->end && !records_end_at(self, position)) {
        position = pass_record(self, position);
    }
}

/* ---- Segments ---- */

static bool entry_at(walk *self, uint64_t position, hf_entry_header *entry) {
    hf_error ignored;
    return hf_segment_read_header(&self->segment, address_at(self, position), entry, &ignored);
}

static void walk_entry(walk *self, uint64_t position, const hf_entry_header *entry,
                       uint64_t limit) {
    tell(self, (hf_finding){.kind = HF_FOUND_ENTRY, .position = position, .entry = entry});
    uint64_t hole_count = self->hole_count;
    uint64_t end = position + HF_ENTRY_HEAD_SIZE + entry->payload_size;
    self->end = hf_min(end, limit);
    self->padded = false;
    self->digest = 0;
    walk_records(self, position + HF_ENTRY_HEAD_SIZE);
    if (self->hole_count == hole_count && self->digest != entry->digest) {
        tell_hole(self, position, "bad entry checksum");
    }
}

/* Walks what lies between a bad entry header and the next good one, whose position it returns. */
static uint64_t walk_headless(walk *self, uint64_t position, uint64_t limit) {
    hf_entry_header entry;
    uint64_t end = position + HF_DISK_BLOCK;
    while (end < limit && !entry_at(self, end, &entry)) end += HF_DISK_BLOCK;
    self->end = end;
    self->padded = true;
    if (hf_segment_header_remains(&self->segment, address_at(self, position))) {
        tell_flaw(self, position, "bad entry header");
        walk_records(self, position + HF_ENTRY_HEAD_SIZE);
    } else {
        tell_hole(self, position, "synced entries are missing from here");
        walk_records(self, next_message(self, position));
    }
    return end;
}

static void walk_segment(walk *self, uint64_t from, bool has_header) {
    const hf_data_file *file = self->file;
    hf_segment *segment = &self->segment;
    if (!has_header) {
        tell_flaw(self, 0, "bad segment header");
        /* With no entry to go by, messages can still be told by their handles. */
        hf_segment_infer_header(segment, file->base);
        segment->header.base = file->base;
    } else if (segment->header.base != file->base) {
        bool cut_whole = file->base == file->end && segment->header.base > file->base;
        if (!cut_whole) tell_hole(self, 0, "it starts at the wrong address");
        return;
    }
    uint64_t end = hf_segment_position(file->base, file->end);
    uint64_t limit = hf_min(end, segment->scanner.size);
    uint64_t position = hf_segment_position(file->base, hf_max(from, file->base));
    bool cut_short = hf_max(position, limit) < end;
    while (!self->stopped && position < limit) {
        hf_entry_header entry;
        if (entry_at(self, position, &entry)) {
            walk_entry(self, position, &entry, limit);
            position += hf_entry_size(&entry);
        } else {
            position = walk_headless(self, position, limit);
        }
    }
    if (cut_short) tell_hole(self, limit, "the file ends early");
}

/* ---- Packs ---- */

static void walk_pack(walk *self) {
    uint64_t directory_at = self->file->directory_at;
    uint64_t size = self->segment.scanner.size;
    self->end = directory_at > 0 ? hf_min(directory_at, size) : size;
    walk_records(self, 0);
    self->end = size;
    hf_record directory;
    if (directory_at > size) {
        tell_hole(self, size, "the file ends early");
    } else if (directory_at > 0 && (!intact_at(self, directory_at, &directory) ||
                                    directory.type != HF_RECORD_DIRECTORY)) {
        tell_flaw(self, directory_at, "bad directory");
    }
}

bool hf_walk(hf_disk *disk, const hf_data_file *file, uint64_t from, hf_walk_visit *visit,
             void *context, hf_error *error) {
    walk self = {.file = file, .visit = visit, .context = context, .error = error};
    self.next_handle = file->base;
    hf_scanner *scanner = &self.segment.scanner;
    hf_error why_not;
    bool sound = is_segment(&self) ? hf_segment_open(&self.segment, disk, file->id.number, &why_not)
                                   : hf_scanner_open(scanner, disk, file->id, &why_not);
    if (!sound && why_not.code != HF_ERR_DAMAGED) {
        *error = why_not;
        self.stopped = true;
    } else if (scanner->file.disk == NULL) {
        tell(&self,
             (hf_finding){.kind = HF_FOUND_HOLE, .damage = &why_not, .first_handle = file->base});
    } else if (is_segment(&self)) {
        walk_segment(&self, from, sound);
    } else {
        walk_pack(&self);
    }
    hf_scanner_close(scanner);
    return !self.stopped;
}
