/* Files come by address, so each log's offsets ascend: a live one that is passed over is lost. */
#include "check/census.h"

#include <inttypes.h>

#include "broker/offline.h"
#include "check/indexes.h"

typedef struct {
    hf_message_log *log;
    uint64_t next;     /* The offsets below are accounted for. */
    size_t first_hole; /* The first that can have held `next`. */
    uint64_t lost_count;
    check_expected_rows rows;
    hf_entry entry;
} tally;

typedef struct {
    check_place place;
    uint64_t first_handle;
} hole;

typedef struct {
    hf_survey *survey;
    check_indexes indexes;
    check_report *report;
    hf_clone *clone;
    hf_map tallies;
    HF_VEC(hole) holes;
    HF_VEC(hf_placement) live; /* Of the message at hand. */
    uint64_t next_handle;
} census;

static void write_off(census *self, tally *of, hf_range offsets) {
    of->lost_count += offsets.end - offsets.first;
    hf_store_release(self->survey->store, of->log, offsets);
}

static void lose(census *self, tally *of, hf_range offsets, size_t first_hole, size_t last_hole) {
    write_off(self, of, offsets);
    check_report_lost(self->report, of->log, offsets, self->holes.items[first_hole].place,
                      self->holes.items[last_hole].place);
}

static size_t hole_with(const census *self, size_t from, uint64_t handle) {
    while (from + 1 < self->holes.count && self->holes.items[from + 1].first_handle <= handle) {
        from++;
    }
    return from;
}

/* Asks the indexes which hole had which. Returns the first offset that they cannot tell. */
static uint64_t lose_by_index(census *self, tally *of, hf_range offsets) {
    hf_range run = {offsets.first, offsets.first};
    size_t at = of->first_hole;
    for (bool more = true; more && run.end < offsets.end;) {
        hf_error ignored;
        hf_rows rows = {0};
        more = check_indexes_locate(&self->indexes, of->log, (hf_range){run.end, offsets.end},
                                    CHECK_BATCH_ROWS, &rows, &ignored);
        for (size_t i = 0; i < rows.count; i++, run.end++) {
            size_t holder = hole_with(self, at, rows.items[i].at.handle);
            if (holder != at && run.first < run.end) {
                lose(self, of, run, at, at);
                run.first = run.end;
            }
            at = holder;
        }
        free(rows.items);
    }
    if (run.first < run.end) lose(self, of, run, at, at);
    return run.end;
}

/* For a message that is gone although nothing was damaged where it should have been. */
static void lose_unexplained(census *self, tally *of, hf_range offsets) {
    hf_error damage;
    hf_error_set(&damage, HF_ERR_DAMAGED,
                 "no file has offsets %" PRIu64 " to %" PRIu64 " of log %" PRIu64, offsets.first,
                 offsets.end - 1, of->log->id);
    check_report_fault(self->report, &damage);
    write_off(self, of, offsets);
}

static void lose_below(census *self, tally *of, uint64_t end) {
    for (hf_range run; of->next < end; of->next = run.end) {
        run = hf_ranges_next(&of->log->live, of->next);
        run.end = hf_min(run.end, end);
        if (run.first >= run.end) return;
        size_t suspects = self->holes.count - of->first_hole;
        if (suspects == 0) {
            lose_unexplained(self, of, run);
            continue;
        }
        if (suspects > 1) run.first = lose_by_index(self, of, run);
        if (run.first < run.end) lose(self, of, run, of->first_hole, self->holes.count - 1);
    }
}

/* Accounts for all before `at`. Returns its log's tally when it is live. */
static tally *reach(census *self, hf_position at) {
    hf_entry *entry = hf_map_find(&self->tallies, hf_key_of(&at.log));
    tally *of = entry == NULL ? NULL : HF_CONTAINER(entry, tally, entry);
    if (of == NULL || at.offset < of->next || at.offset >= of->log->end) return NULL;
    lose_below(self, of, at.offset);
    of->next = at.offset + 1;
    of->first_hole = self->holes.count;
    return hf_ranges_has(&of->log->live, at.offset) ? of : NULL;
}

static bool count_message(census *self, const hf_stored *stored, hf_error *error) {
    /* Without a checkpoint, a pack may be listed beside the files it was made from. */
    if (stored->handle < self->next_handle) return true;
    self->next_handle = stored->handle + 1;
    self->live.count = 0;
    for (hf_reader placements = hf_reader_of(stored->placements); placements.left > 0;) {
        /* With this placement alone, or a wide fan-out would be searched once for each queue. */
        hf_stored single = *stored;
        single.placements = (hf_span){placements.next, HF_PLACEMENT_SIZE};
        hf_placement next = hf_read_placement(&placements);
        tally *of = reach(self, next.position);
        if (of == NULL) continue;
        HF_VEC_PUSH(self->live, next);
        if (self->clone != NULL) hf_broker_restore_timers(of->log, next.position.offset, &single);
        if (stored->handle >= self->survey->indexed_end) continue;
        uint64_t bytes_end = of->rows.bytes_end + stored->message.body.size;
        hf_row row = {next.position, hf_location_of(stored, next.label, bytes_end)};
        check_expect_row(&of->rows, &row);
    }
    return self->clone == NULL || self->live.count == 0 ||
           hf_clone_add(self->clone, stored, self->live.items, self->live.count, error);
}

static void count_hole(census *self, const hf_finding *found) {
    check_place place = {found->file, found->position};
    if (found->placements.size == 0) HF_VEC_PUSH(self->holes, (hole){place, found->first_handle});
    for (hf_reader placements = hf_reader_of(found->placements); placements.left > 0;) {
        hf_position at = hf_read_placement(&placements).position;
        tally *of = reach(self, at);
        if (of == NULL) continue;
        hf_range offsets = {at.offset, at.offset + 1};
        check_report_lost(self->report, of->log, offsets, place, place);
        write_off(self, of, offsets);
    }
}

static bool count(void *context, const hf_finding *found, hf_error *error) {
    census *self = context;
    if (found->damage != NULL) check_report_fault(self->report, found->damage);
    if (found->kind == HF_FOUND_HOLE) count_hole(self, found);
    return found->kind != HF_FOUND_MESSAGE || count_message(self, found->stored, error);
}

static bool count_all(census *self, hf_error *error) {
    const hf_catalog *catalog = self->survey->catalog;
    for (size_t i = 0; i < catalog->files.count; i++) {
        if (!hf_walk(self->indexes.disk, &catalog->files.items[i], 0, count, self, error)) {
            return false;
        }
    }
    HF_MAP_EACH (entry, &self->tallies) {
        tally *of = HF_CONTAINER(entry, tally, entry);
        lose_below(self, of, of->log->end);
    }
    if (!check_indexes_blocks(&self->indexes, error)) return false;
    HF_MAP_EACH (entry, &self->tallies) {
        const tally *of = HF_CONTAINER(entry, tally, entry);
        check_indexes_rows(&self->indexes, of->log, of->rows);
        check_report_queue(self->report, of->log, of->lost_count);
    }
    return true;
}

bool check_census(hf_survey *survey, hf_disk *disk, check_report *report, hf_clone *clone,
                  hf_error *error) {
    census self = {.survey = survey,
                   .indexes = {.disk = disk, .catalog = survey->catalog, .report = report},
                   .report = report,
                   .clone = clone};
    tally *tallies = hf_alloc((hf_map_count(&survey->logs->by_id) + 1) * sizeof *tallies);
    tally *next = tallies;
    HF_MAP_EACH (entry, &survey->logs->by_id) {
        next->log = HF_CONTAINER(entry, hf_message_log, entry);
        hf_map_add(&self.tallies, &next->entry, hf_key_of(&next->log->id));
        next++;
    }
    bool ok = count_all(&self, error);
    HF_MAP_EACH (entry, &self.tallies) hf_map_remove(&self.tallies, entry);
    free(tallies);
    free(self.holes.items);
    free(self.live.items);
    return ok;
}
