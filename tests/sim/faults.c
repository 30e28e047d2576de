#include "sim/faults.h"

#include "store/row.h"

enum {
    INDEX_BLOCK_HEAD_SIZE = 24,
    TIMER_BITS = 58, /* Of a timer's first word, in this century. */
};

static const char *const call_names[SIM_CALL_COUNT] = {
    "open", "create", "read",   "write", "sync", "allocate",
    "size", "rename", "remove", "sync",  "list", "space",
};
static const char *const lane_names[] = {"journal",    "reader", "checkpoint",
                                         "compaction", "copy",   "recovery"};

static bool is_segment(const char *name) {
    return sim_name_ends_with(name, ".seg");
}

static sim_skip sync_kind(const sim_call *call) {
    if (call->kind == SIM_CALL_SYNC_FOLDER) return SIM_SKIP_FOLDER;
    if (call->kind != SIM_CALL_SYNC) return SIM_SKIP_NONE;
    if (is_segment(call->name)) return SIM_SKIP_JOURNAL;
    if (strstr(call->name, "checkpoint") != NULL) return SIM_SKIP_CHECKPOINT;
    if (strcmp(call->name, "synced") == 0) return SIM_SKIP_HINT;
    if (strstr(call->name, ".idx") != NULL) return SIM_SKIP_INDEX;
    return strstr(call->name, ".pack") != NULL ? SIM_SKIP_PACK : SIM_SKIP_NONE;
}

/* An index file does not name its table, but the words of its first row give it away. */
static hf_table table_of(const sim_inode *index) {
    hf_reader reader = hf_reader_of(hf_buf_span(&index->file.cached));
    hf_read_span(&reader, INDEX_BLOCK_HEAD_SIZE);
    hf_key key = hf_read_key(&reader);
    if (key.first <= UINT32_MAX) return HF_TABLE_OFFSETS;
    if (key.second > UINT32_MAX) return HF_TABLE_IDS;
    return key.first >> TIMER_BITS == 0 ? HF_TABLE_TIMERS : HF_TABLE_LABELS;
}

static void count(const sim_faults *faults, const sim_call *call, hf_lane lane) {
    uint64_t *marks = faults->report->marks;
    if (call->kind == SIM_CALL_READ) {
        marks[SIM_MARK_PACK_READ] +=
            lane == HF_LANE_READ && sim_name_ends_with(call->name, ".pack");
        if (sim_name_ends_with(call->name, ".idx")) {
            marks[SIM_MARK_PAGED_OFFSETS + table_of(call->inode)] += lane == HF_LANE_READ;
            marks[SIM_MARK_MERGED_OFFSETS + table_of(call->inode)] += lane == HF_LANE_COMPACTION;
        }
    }
    if (lane == HF_LANE_JOURNAL && sim_name_ends_with(call->name, ".spare")) {
        marks[SIM_MARK_SEGMENT] += call->kind == SIM_CALL_CREATE;
        marks[SIM_MARK_RECYCLED] += call->kind == SIM_CALL_OPEN;
    }
}

static void shorten_tail(sim_faults *faults, size_t count) {
    if (count > 0) {
        faults->newest = faults->tail.items[count - 1];
        memmove(faults->tail.items, faults->tail.items + count,
                (faults->tail.count - count) * sizeof(sim_extent));
    }
    faults->tail.count -= count;
    faults->tail_synced_count = faults->tail.count;
}

static void track_tail(sim_faults *faults, const sim_call *call, hf_lane lane,
                       sim_verdict verdict) {
    if (!is_segment(call->name)) return;
    if (call->kind == SIM_CALL_WRITE) {
        HF_VEC_PUSH(faults->tail, (sim_extent){call->inode->id, call->position, call->size});
        faults->written_ms = faults->node->now_ms;
    } else if (call->kind == SIM_CALL_SYNC && verdict == SIM_PROCEED && lane == HF_LANE_JOURNAL &&
               faults->tail.count > faults->tail_synced_count) {
        shorten_tail(faults, faults->tail_synced_count);
    }
}

static bool covers(sim_extent extent, const sim_flip *flip) {
    return extent.inode == flip->inode && flip->position >= extent.position &&
           flip->position - extent.position < extent.size;
}

static bool replaces_flip(const sim_faults *faults, const sim_call *call) {
    if (call->kind == SIM_CALL_CREATE) {
        const sim_inode *inode = sim_folder_find(&faults->node->disk.folder, call->name);
        return inode != NULL && inode->id == faults->flip.inode;
    }
    return call->kind == SIM_CALL_WRITE &&
           covers((sim_extent){call->inode->id, call->position, call->size}, &faults->flip);
}

static void note_failure(sim_faults *faults, const sim_call *call) {
    bool is_sync = call->kind == SIM_CALL_SYNC || call->kind == SIM_CALL_SYNC_FOLDER;
    sim_mark mark = is_sync ? SIM_MARK_FAILED_SYNC : SIM_MARK_FAILED_OTHER;
    if (call->kind == SIM_CALL_WRITE) mark = SIM_MARK_FAILED_WRITE;
    if (call->kind == SIM_CALL_READ) mark = SIM_MARK_FAILED_READ;
    faults->report->marks[mark]++;
    faults->call_failed = true;
    faults->sync_failed |= is_sync;
    faults->read_failed |= faults->node->workers.lane == HF_LANE_READ;
}

static sim_verdict spring(sim_faults *faults, const sim_call *call, hf_lane lane) {
    sim_trap *trap = &faults->trap;
    sim_verdict verdict = trap->verdict;
    if (verdict == SIM_PROCEED || trap->lane != lane || (trap->calls & 1U << call->kind) == 0 ||
        trap->to_pass-- > 0) {
        return SIM_PROCEED;
    }
    *trap = (sim_trap){0};
    if (verdict == SIM_FAIL) note_failure(faults, call);
    if (verdict == SIM_HALT) faults->halted_in = lane;
    return verdict;
}

static sim_verdict meddle(void *context, const sim_call *call) {
    static const char *const endings[] = {"", ": fails", ": the process ends", ": skipped"};
    sim_faults *faults = context;
    hf_lane lane = faults->node->workers.lane;
    if (lane == SIM_RECOVERY) {
        SIM_REQUIRE(faults->node->broker == NULL, "the loop thread waits for the disk: %s %s",
                    call_names[call->kind], call->name);
    } else {
        faults->interleave(faults->context);
    }
    /* A node of a cluster recovers in a job. */
    if (lane == HF_LANE_JOURNAL && faults->node->broker == NULL) lane = SIM_RECOVERY;
    sim_verdict verdict = faults->node->disk.halted ? SIM_HALT : spring(faults, call, lane);
    if (verdict == SIM_PROCEED && faults->skip != SIM_SKIP_NONE &&
        sync_kind(call) == faults->skip) {
        verdict = SIM_SKIP;
    }
    sim_trace(faults->report, "    %s%s: %s %s %" PRIu64 "+%" PRIu64 "%s", faults->label,
              lane_names[lane], call_names[call->kind], call->name, call->position, call->size,
              endings[verdict]);
    count(faults, call, lane);
    track_tail(faults, call, lane, verdict);
    /* Damage that is being replaced can do no more harm, and could not be put right later. */
    if (replaces_flip(faults, call)) sim_faults_heal(faults);
    return verdict;
}

void sim_faults_install(sim_faults *faults) {
    faults->node->disk.meddle = meddle;
    faults->node->disk.context = faults;
}

void sim_faults_free(sim_faults *faults) {
    free(faults->tail.items);
}

void sim_faults_set_trap(sim_faults *faults, sim_random *random, sim_verdict verdict, hf_lane lane,
                         unsigned calls) {
    uint64_t to_pass = sim_magnitude(random, calls == SIM_ANY_CALL ? 7 : 4) - 1;
    faults->trap = (sim_trap){verdict, lane, calls, to_pass};
}

void sim_faults_set_any_trap(sim_faults *faults, sim_random *random, hf_lane lane) {
    static const unsigned failing[] = {
        1U << SIM_CALL_SYNC | 1U << SIM_CALL_SYNC_FOLDER,
        1U << SIM_CALL_WRITE,
        1U << SIM_CALL_READ,
        SIM_ANY_CALL,
    };
    if (sim_one_in(random, 3)) {
        sim_faults_set_trap(faults, random, SIM_FAIL, lane,
                            failing[sim_below(random, HF_COUNT(failing))]);
    } else {
        sim_faults_set_trap(faults, random, SIM_HALT, lane, SIM_ANY_CALL);
    }
}

sim_mark sim_faults_cut_mark(const sim_faults *faults) {
    static const sim_mark marks[] = {SIM_MARK_CUT_JOURNAL,    SIM_MARK_CUT_READ,
                                     SIM_MARK_CUT_CHECKPOINT, SIM_MARK_CUT_COMPACTION,
                                     SIM_MARK_CUT_COPY,       SIM_MARK_CUT_RECOVERY};
    return marks[faults->halted_in];
}

void sim_faults_forget(sim_faults *faults) {
    faults->call_failed = faults->read_failed = faults->flip.mask != 0;
    faults->sync_failed = false;
}

void sim_faults_vouch_for_tail(sim_faults *faults) {
    shorten_tail(faults, faults->tail.count);
}

static bool in_tail(const sim_faults *faults, const sim_flip *flip) {
    for (size_t i = 0; i < faults->tail.count; i++) {
        if (covers(faults->tail.items[i], flip)) return true;
    }
    return false;
}

/* A synced byte that probably matters. The mask is 0 when this draw found none. */
static sim_flip draw_flip(sim_faults *faults, bool newest) {
    const sim_folder *folder = &faults->node->disk.folder;
    sim_random *random = &faults->random;
    const sim_inode *inode = folder->inodes.items[sim_below(random, folder->inodes.count)];
    sim_extent within = {inode->id, 0, inode->file.stable.size};
    if (newest) within = faults->newest;
    inode = sim_folder_inode(folder, within.inode);
    if (inode == NULL || inode->name.text[0] == '\0' || inode->file.edits.count > 0 ||
        within.size == 0 || within.position + within.size > inode->file.stable.size) {
        return (sim_flip){0};
    }
    sim_flip flip = {inode->id, within.position + sim_below(random, within.size), 0, inode->name};
    /* Headers lie at the start of a block, and zeros are mostly padding. */
    if (sim_one_in(random, 3)) flip.position = hf_block_floor(flip.position) + flip.position % 64;
    if (!in_tail(faults, &flip) &&
        (inode->file.stable.data[flip.position] != 0 || sim_one_in(random, 8))) {
        flip.mask = (uint8_t)(1U << sim_below(random, 8));
    }
    return flip;
}

void sim_faults_flip(sim_faults *faults, bool newest) {
    const sim_folder *folder = &faults->node->disk.folder;
    for (int tries = 0; tries < 32 && faults->flip.mask == 0 && folder->inodes.count > 0; tries++) {
        sim_flip flip = draw_flip(faults, newest);
        if (flip.mask == 0) continue;
        sim_trace(faults->report, "flip a bit of %s at %" PRIu64, flip.name.text, flip.position);
        sim_file_flip(&sim_folder_inode(folder, flip.inode)->file, flip.position, flip.mask);
        faults->flip = flip;
        faults->call_failed = faults->read_failed = true;
        faults->report->marks[SIM_MARK_FLIP]++;
    }
}

void sim_faults_heal(sim_faults *faults) {
    const sim_flip *flip = &faults->flip;
    sim_inode *inode = sim_folder_inode(&faults->node->disk.folder, flip->inode);
    if (inode != NULL) {
        sim_trace(faults->report, "heal %s", flip->name.text);
        sim_file_flip(&inode->file, flip->position, flip->mask);
    }
    faults->flip = (sim_flip){0};
}
