/* tail.c: reads applied entries back from their segment, for a replica that is behind. */
#include "base/log.h"
#include "store/state.h"

typedef struct hf_tail_job {
    hf_job job;
    hf_store *store;
    hf_disk *disk;
    hf_tail_reader *reader; /* NULL once cancelled. */
    hf_read_pin pin;
    hf_file_id segment;
    uint64_t from, end; /* Addresses. */
    uint64_t first_index;
    size_t size_max;
    hf_buf entries;
    bool ok;
    hf_error error;
} tail_job;

static bool read_from(tail_job *self, hf_segment *segment) {
    hf_entry_header entry;
    for (uint64_t address = self->from; address < self->end && self->entries.size < self->size_max;
         address += hf_entry_size(&entry)) {
        if (!hf_segment_read_header(segment, address, &entry, &self->error)) return false;
        if (entry.index < self->first_index) continue;
        hf_span records;
        if (!hf_segment_read_entry(segment, address, &entry, &records, &self->error)) return false;
        hf_buf_add_u64(&self->entries, address);
        hf_buf_add_u64(&self->entries, entry.term);
        hf_buf_add_str32(&self->entries, records);
    }
    return self->entries.size > 0 ||
           hf_damaged(&self->error, segment->scanner.file.name, 0, "an entry is missing");
}

static void read_entries(hf_job *job) {
    tail_job *self = HF_CONTAINER(job, tail_job, job);
    hf_segment segment;
    self->ok = hf_segment_open(&segment, self->disk, self->segment.number, &self->error) &&
               read_from(self, &segment);
    hf_scanner_close(&segment.scanner);
}

/* The journal then starts after it, so that the peer turns to a copy and does not wait for ever. */
static void give_up_on(hf_store *store, hf_file_id segment) {
    for (size_t i = 0; i < store->catalog.files.count; i++) {
        hf_data_file *file = &store->catalog.files.items[i];
        file->damaged |= hf_file_id_compare(&file->id, &segment) == 0;
    }
}

static void entries_read(hf_job *job) {
    tail_job *self = HF_CONTAINER(job, tail_job, job);
    hf_list_remove(&self->pin.link);
    /* A fault further on is met again when the reader gets there. */
    bool failed = self->entries.size == 0;
    if (failed) {
        hf_log(HF_LOG_ERROR, "cannot read the journal for a peer: %s", self->error.text);
        self->store->stats.damage_count++;
        if (self->error.code == HF_ERR_DAMAGED) give_up_on(self->store, self->segment);
    }
    if (self->reader != NULL) {
        *self->reader = (hf_tail_reader){self->entries, .passed.index = self->first_index - 1,
                                         .failed = failed};
    } else {
        hf_buf_free(&self->entries);
    }
    free(self);
}

static void start_reading(hf_store *store, hf_tail_reader *reader, uint64_t index) {
    const hf_data_file *file = &store->catalog.files.items[store->catalog.files.count - 1];
    while (file->first_index > index) file--;
    bool goes_on = reader->passed.index + 1 == index && reader->passed.address > file->base;
    tail_job *self = hf_alloc(sizeof *self);
    *self = (tail_job){
        .job = {.run = read_entries, .done = entries_read},
        .store = store,
        .disk = store->disk,
        .reader = reader,
        .segment = file->id,
        .from = goes_on ? reader->passed.address : file->base,
        .end = hf_min(file->end, store->applied.address),
        .first_index = index,
        .size_max = 4 * store->sizes.window_size,
    };
    hf_tail_reader_free(reader);
    reader->job = self;
    hf_store_pin(store, &self->pin);
    store->workers->submit(store->workers, HF_LANE_COPY, &self->job);
}

hf_read_result hf_store_read_entry(hf_store *store, hf_tail_reader *reader, uint64_t index,
                                   hf_entry_view *entry) {
    if (hf_store_recent_entry(store, index, entry)) {
        hf_tail_reader_free(reader);
        return HF_READ_DONE;
    }
    if (reader->job != NULL) return HF_READ_PENDING;
    if (reader->failed || store->stopping || index < hf_store_oldest_index(store)) {
        hf_tail_reader_free(reader);
        return HF_READ_FAILED;
    }
    while (reader->next_at < reader->entries.size && reader->passed.index < index) {
        hf_reader rest = {reader->entries.data + reader->next_at,
                          reader->entries.size - reader->next_at, false};
        entry->address = hf_read_u64(&rest);
        entry->term = hf_read_u64(&rest);
        entry->records = hf_read_str32(&rest);
        if (reader->passed.index + 1 == index) return HF_READ_DONE;
        reader->next_at = reader->entries.size - rest.left;
        reader->passed.index++;
        reader->passed.address =
            entry->address + hf_entry_size(&(hf_entry_header){.payload_size = entry->records.size});
    }
    start_reading(store, reader, index);
    return HF_READ_PENDING;
}

void hf_tail_reader_free(hf_tail_reader *reader) {
    if (reader->job != NULL) reader->job->reader = NULL;
    hf_buf_free(&reader->entries);
    *reader = (hf_tail_reader){0};
}
