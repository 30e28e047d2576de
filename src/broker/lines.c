/* A label is:  doomed u1 | tag u15 | hash of the key u48, or 0 when the message has none.
 * Keys with equal hashes share a line, which costs speed and never order. */
#include "broker/lines.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "broker/alarms.h"
#include "broker/cursor.h"

#define HASH_MASK (((uint64_t)1 << 48) - 1)
#define TAG_MASK (~(HASH_MASK | HF_LABEL_DOOMED))

enum {
    NO_LINE = 1, /* In `keys`. Any other value is a line's index plus FIRST_LINE. */
    FIRST_LINE = 2,
    CLEAR_AHEAD = 256,
    SPILL_PAUSE_MS = 5,
};

typedef struct {
    hf_ranges offsets;
    uint64_t end;     /* After the last of them. */
    size_t run_count; /* In them. */
    hf_range spilled; /* The later ones are rows of the table, somewhere within this. */
} line;

struct hf_key_lines {
    hf_cursor *cursor;
    uint64_t out_scanned; /* First, what is out takes its keys, */
    uint64_t scanned;     /* and then the rest, in order. */
    hf_ranges holders, cleared;
    hf_number_map labels; /* Of the holders, by offset. */
    hf_number_map keys;   /* The labels that are taken. */
    /* Those that had several messages out before there were lines. Only one of them is the holder,
     * so when that one comes back or goes, the lines are stale. */
    hf_number_map shared;
    bool stale;
    HF_VEC(line) lines;
    HF_VEC(uint64_t) unused_lines;
    size_t run_count; /* In all lines. */

    HF_VEC(uint64_t) vacant; /* Labels whose next holder must be read from the table, */
    size_t vacant_taken;     /* from this one on. */
    hf_lookup lookup;
    bool looking;
};

uint64_t hf_lines_tag(hf_span header) {
    return (XXH3_64bits(header.data, header.size) & TAG_MASK) | (HASH_MASK + 1);
}

uint64_t hf_lines_label(const hf_queue *queue, const hf_message *message) {
    hf_codec *codec = hf_codec_of(queue->broker, message);
    hf_span key;
    if (!codec->field(codec, message, HF_IN_HEADERS, queue->rules.ordering_key, &key))
        return queue->key_tag;
    return queue->key_tag | hf_max(XXH3_64bits(key.data, key.size) & HASH_MASK, 1);
}

void hf_lines_reset(hf_cursor *cursor) {
    hf_key_lines *lines = cursor->lines;
    if (lines == NULL) return;
    for (size_t i = 0; i < lines->lines.count; i++) hf_ranges_clear(&lines->lines.items[i].offsets);
    hf_ranges_clear(&lines->holders);
    hf_ranges_clear(&lines->cleared);
    hf_number_map_clear(&lines->labels);
    hf_number_map_clear(&lines->keys);
    hf_number_map_clear(&lines->shared);
    hf_lookup_free(&lines->lookup);
    free(lines->lines.items);
    free(lines->unused_lines.items);
    free(lines->vacant.items);
    free(lines);
    cursor->lines = NULL;
}

/* ---- Lines ---- */

static void hold(hf_key_lines *lines, uint64_t offset, uint64_t label, bool is_ready) {
    hf_ranges_add(&lines->holders, hf_range_at(offset));
    hf_number_map_set(&lines->labels, offset, label);
    if (is_ready) hf_ranges_add(&lines->cleared, hf_range_at(offset));
}

static line *open_line(hf_key_lines *lines, uint64_t label, uint64_t slot) {
    if (slot == NO_LINE) {
        slot = lines->unused_lines.count > 0
                   ? lines->unused_lines.items[--lines->unused_lines.count]
                   : (HF_VEC_PUSH(lines->lines, (line){0}), lines->lines.count - 1 + FIRST_LINE);
        hf_number_map_set(&lines->keys, label, slot);
    }
    return &lines->lines.items[slot - FIRST_LINE];
}

static void add_to_line(hf_key_lines *lines, line *behind, uint64_t offset) {
    bool new_run = behind->offsets.size == 0 || offset != behind->end;
    behind->run_count += new_run;
    lines->run_count += new_run;
    behind->end = offset + 1;
    hf_ranges_add(&behind->offsets, hf_range_at(offset));
}

static size_t line_runs_max(const hf_key_lines *lines) {
    size_t budget = lines->cursor->queue->broker->row_budget;
    return hf_max(budget / (lines->run_count < budget ? 128 : 4096), 1);
}

static void line_up(hf_key_lines *lines, line *behind, uint64_t offset, uint64_t label) {
    hf_broker *broker = lines->cursor->queue->broker;
    bool fits =
        behind->run_count < line_runs_max(lines) && lines->run_count < 4 * broker->row_budget;
    if (hf_range_empty(behind->spilled) && (fits || offset == behind->end)) {
        add_to_line(lines, behind, offset);
        return;
    }
    if (hf_range_empty(behind->spilled)) behind->spilled.first = offset;
    behind->spilled.end = offset + 1;
    hf_store_add_row(broker->store, HF_TABLE_LABELS,
                     (hf_key){label, lines->cursor->log->id, offset});
}

/* Gives the key to the first in its line that is still there. */
static void pass_on(hf_key_lines *lines, uint64_t label) {
    uint64_t slot = hf_number_map_get(&lines->keys, label);
    line *behind = slot == NO_LINE ? NULL : &lines->lines.items[slot - FIRST_LINE];
    bool passed = false;
    while (behind != NULL && !passed && behind->offsets.size > 0) {
        hf_range run = hf_ranges_next(&behind->offsets, 0);
        hf_range next = hf_range_overlap(run, hf_cursor_next_pending(lines->cursor, run.first));
        passed = !hf_range_empty(next);
        if (passed)
            hold(lines, next.first, label, hf_ranges_has(&lines->cursor->ready, next.first));
        hf_range done = {run.first, passed ? next.first + 1 : run.end};
        hf_ranges_remove(&behind->offsets, done);
        behind->run_count -= done.end == run.end;
        lines->run_count -= done.end == run.end;
    }
    if (behind != NULL && (behind->offsets.size > 0 || !hf_range_empty(behind->spilled))) {
        if (!passed) HF_VEC_PUSH(lines->vacant, label);
        return;
    }
    if (behind != NULL) {
        *behind = (line){0};
        HF_VEC_PUSH(lines->unused_lines, slot);
    }
    if (passed) {
        hf_number_map_set(&lines->keys, label, NO_LINE);
    } else {
        hf_number_map_take(&lines->keys, label);
    }
}

static bool leads_its_line(const hf_key_lines *lines, uint64_t offset) {
    uint64_t label = hf_number_map_get(&lines->labels, offset);
    if (hf_number_map_get(&lines->shared, label) != 0) return false;
    uint64_t slot = hf_number_map_get(&lines->keys, label);
    if (slot < FIRST_LINE) return true;
    const line *behind = &lines->lines.items[slot - FIRST_LINE];
    hf_range next =
        behind->offsets.size > 0 ? hf_ranges_next(&behind->offsets, 0) : behind->spilled;
    return hf_range_empty(next) || next.first > offset;
}

bool hf_lines_hold(const hf_key_lines *lines, hf_range offsets) {
    hf_range unscanned = hf_cursor_next_pending(lines->cursor, lines->scanned);
    if (!hf_range_empty(unscanned) && unscanned.first < offsets.first) return false;
    for (uint64_t offset = offsets.first; offset < offsets.end; offset++) {
        if (!hf_ranges_has(&lines->holders, offset) || !leads_its_line(lines, offset)) return false;
    }
    return true;
}

void hf_lines_note_ready(hf_key_lines *lines, hf_range offsets) {
    hf_ranges_add_within(&lines->cleared, &lines->holders, offsets);
}

void hf_lines_note_taken(hf_key_lines *lines, hf_range offsets) {
    hf_ranges_remove(&lines->cleared, offsets);
}

void hf_lines_release(hf_key_lines *lines, const hf_ranges *offsets) {
    HF_RANGES_EACH (gone, offsets) {
        hf_ranges_remove(&lines->cleared, gone);
        for (hf_range held; !hf_range_empty(
                 held = hf_range_overlap(gone, hf_ranges_next(&lines->holders, gone.first)));) {
            hf_ranges_remove(&lines->holders, held);
            for (uint64_t offset = held.first; offset < held.end; offset++) {
                uint64_t label = hf_number_map_take(&lines->labels, offset);
                lines->stale |= hf_number_map_get(&lines->shared, label) != 0;
                if ((label & HASH_MASK) != 0) pass_on(lines, label);
            }
        }
    }
}

/* ---- Reading spilled lines back ---- */

static void rows_read(hf_lookup *lookup) {
    hf_queue_activate(HF_CONTAINER(lookup, hf_key_lines, lookup)->cursor->queue);
}

static void take_rows(hf_key_lines *lines) {
    const hf_lookup *lookup = &lines->lookup;
    uint64_t label = lookup->from.first;
    line *behind = open_line(lines, label, hf_number_map_get(&lines->keys, label));
    for (size_t i = 0; i < lookup->rows.count; i++)
        add_to_line(lines, behind, lookup->rows.items[i].third);
    behind->spilled.first =
        lookup->rows.count == lookup->count_max ? behind->end : lookup->to.third + 1;
    pass_on(lines, label);
}

static void read_rows(hf_key_lines *lines, uint64_t label) {
    hf_range spilled = open_line(lines, label, hf_number_map_get(&lines->keys, label))->spilled;
    uint64_t log = lines->cursor->log->id;
    hf_lookup_free(&lines->lookup);
    lines->lookup = (hf_lookup){.table = HF_TABLE_LABELS,
                                .from = {label, log, spilled.first},
                                .to = {label, log, spilled.end - 1},
                                .count_max = line_runs_max(lines),
                                .done = rows_read};
    hf_store_look_up(lines->cursor->queue->broker->store, &lines->lookup);
}

/* False when the table cannot be read. */
static bool fill_vacancies(hf_key_lines *lines) {
    while (lines->lookup.job == NULL) {
        if (lines->looking && lines->lookup.failed) return false;
        if (lines->looking) take_rows(lines);
        lines->looking = lines->vacant_taken < lines->vacant.count;
        if (!lines->looking) break;
        read_rows(lines, lines->vacant.items[lines->vacant_taken++]);
        if (2 * lines->vacant_taken < lines->vacant.count) continue;
        lines->vacant.count -= lines->vacant_taken;
        memmove(lines->vacant.items, lines->vacant.items + lines->vacant_taken,
                lines->vacant.count * sizeof(uint64_t));
        lines->vacant_taken = 0;
    }
    return true;
}

/* ---- Scanning ---- */

static hf_status read_label(hf_cursor *cursor, uint64_t offset, const hf_ranges *upcoming,
                            uint64_t *label) {
    const hf_location *at = NULL;
    hf_status status = hf_cursor_read(cursor, offset, upcoming, &at, NULL);
    if (status != HF_DONE) return status;
    *label = at->label & ~HF_LABEL_DOOMED;
    if ((*label & TAG_MASK) == cursor->queue->key_tag) return HF_DONE;
    /* It was stored before a policy named this header. */
    hf_message message;
    status = hf_cursor_read(cursor, offset, upcoming, &at, &message);
    if (status == HF_DONE) *label = hf_lines_label(cursor->queue, &message);
    return status;
}

static hf_status place(hf_key_lines *lines, uint64_t offset, const hf_ranges *set) {
    hf_cursor *cursor = lines->cursor;
    uint64_t label = 0;
    hf_status status = read_label(cursor, offset, set, &label);
    if (status != HF_DONE) return status;
    uint64_t slot = hf_number_map_get(&lines->keys, label);
    if (slot == 0) {
        if ((label & HASH_MASK) != 0) hf_number_map_set(&lines->keys, label, NO_LINE);
        hold(lines, offset, label, set == &cursor->ready);
    } else if (set == &cursor->out) {
        hf_number_map_set(&lines->shared, label, 1);
    } else {
        line_up(lines, open_line(lines, label, slot), offset, label);
    }
    return HF_DONE;
}

static hf_status scan_out(hf_key_lines *lines) {
    const hf_ranges *out = &lines->cursor->out;
    for (hf_range run; !hf_range_empty(run = hf_ranges_next(out, lines->out_scanned));) {
        hf_status status = place(lines, run.first, out);
        if (status != HF_DONE) return status;
        lines->out_scanned = run.first + 1;
    }
    lines->out_scanned = UINT64_MAX;
    return HF_DONE;
}

static hf_status scan_pending(hf_key_lines *lines) {
    hf_cursor *cursor = lines->cursor;
    hf_queue *queue = cursor->queue;
    for (size_t left = HF_TURN_BUDGET; lines->cleared.size < CLEAR_AHEAD;) {
        hf_range run = hf_cursor_next_pending(cursor, lines->scanned);
        if (hf_range_empty(run)) break;
        if (left == 0 || !hf_store_takes_rows(queue->broker->store)) {
            hf_alarm_set(queue, queue->broker->now_ms + (left == 0 ? 0 : SPILL_PAUSE_MS));
            return HF_AGAIN;
        }
        const hf_ranges *set =
            hf_ranges_has(&cursor->ready, run.first) ? &cursor->ready : &cursor->waiting;
        /* One that was out when the scan began may be a holder already. */
        hf_range held = hf_range_overlap(run, hf_ranges_next(&lines->holders, run.first));
        if (!hf_range_empty(held)) run.end = held.first;
        run.end = hf_min(run.end, run.first + hf_min(left, CLEAR_AHEAD));
        left -= run.end - run.first;
        for (lines->scanned = run.first; lines->scanned < run.end; lines->scanned++) {
            hf_status status = place(lines, lines->scanned, set);
            if (status != HF_DONE) return status;
        }
        if (hf_range_empty(run)) lines->scanned = held.end;
    }
    return HF_DONE;
}

hf_status hf_lines_next(hf_cursor *cursor, hf_range *run) {
    if (cursor->lines != NULL && cursor->lines->stale) hf_lines_reset(cursor);
    if (cursor->lines == NULL) {
        cursor->lines = hf_alloc(sizeof *cursor->lines);
        cursor->lines->cursor = cursor;
    }
    hf_key_lines *lines = cursor->lines;
    if (!fill_vacancies(lines)) {
        hf_lines_reset(cursor);
        return HF_UNREADABLE;
    }
    hf_status status = lines->out_scanned == UINT64_MAX ? HF_DONE : scan_out(lines);
    if (status != HF_DONE) return status;
    if (lines->cleared.size == 0) status = scan_pending(lines);
    *run = hf_ranges_next(&lines->cleared, 0);
    if (!hf_range_empty(*run)) return HF_DONE;
    return status != HF_DONE ? status : lines->looking ? HF_AGAIN : HF_EMPTY;
}
