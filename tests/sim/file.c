#include "sim/file.h"

static void resize(hf_buf *content, uint64_t size) {
    if (size > content->size) {
        size_t added = size - content->size;
        memset(hf_buf_extend(content, added), 0, added);
    }
    content->size = size;
}

static uint8_t *room_at(hf_buf *content, uint64_t position, size_t size) {
    resize(content, hf_max(content->size, position + size));
    return content->data + position;
}

static void apply(hf_buf *content, const sim_edit *edit) {
    if (edit->bytes.size == 0) {
        resize(content, edit->position);
    } else {
        hf_put_span(room_at(content, edit->position, edit->bytes.size), hf_buf_span(&edit->bytes));
    }
}

static void forget_edits(sim_file *file) {
    for (size_t i = 0; i < file->edits.count; i++) hf_buf_free(&file->edits.items[i].bytes);
    file->edits.count = 0;
}

void sim_file_free(sim_file *file) {
    forget_edits(file);
    free(file->edits.items);
    hf_buf_free(&file->cached);
    hf_buf_free(&file->stable);
}

void sim_file_write(sim_file *file, uint64_t position, hf_span bytes) {
    if (bytes.size == 0) return;
    sim_edit edit = {.position = position};
    hf_buf_add(&edit.bytes, bytes);
    apply(&file->cached, &edit);
    HF_VEC_PUSH(file->edits, edit);
}

void sim_file_resize(sim_file *file, uint64_t size) {
    resize(&file->cached, size);
    HF_VEC_PUSH(file->edits, (sim_edit){.position = size});
}

void sim_file_sync(sim_file *file) {
    for (size_t i = 0; i < file->edits.count; i++) apply(&file->stable, &file->edits.items[i]);
    forget_edits(file);
}

typedef struct {
    uint64_t lose_edit, lose_sector, garble_sector; /* One in so many; 0 for never. */
} tear_odds;

static void apply_torn(hf_buf *content, const sim_edit *edit, tear_odds odds, sim_random *random) {
    uint64_t end = edit->position + edit->bytes.size;
    for (uint64_t at = edit->position; at < end;) {
        size_t size = hf_min(end - at, SIM_SECTOR - at % SIM_SECTOR);
        if (sim_one_in(random, odds.garble_sector)) {
            sim_fill(random, room_at(content, at, size), size);
        } else if (!sim_one_in(random, odds.lose_sector)) {
            memcpy(room_at(content, at, size), edit->bytes.data + (at - edit->position), size);
        }
        at += size;
    }
    /* The size can reach the disk without the bytes. */
    if (sim_one_in(random, 2)) resize(content, hf_max(content->size, end));
}

void sim_file_tear(sim_file *file, sim_random *random) {
    /* Even odds alone would hardly ever leave a whole write behind a hole. */
    static const tear_odds styles[] = {
        {0, 0, 0}, {1, 0, 0}, {2, 0, 0}, {0, 2, 0}, {0, 16, 0}, {0, 0, 16}, {4, 4, 4}, {0, 64, 64},
    };
    if (file->edits.count == 0) return;
    tear_odds odds = styles[sim_below(random, HF_COUNT(styles))];
    for (size_t i = 0; i < file->edits.count; i++) {
        const sim_edit *edit = &file->edits.items[i];
        if (sim_one_in(random, odds.lose_edit)) continue;
        if (edit->bytes.size > 0) {
            apply_torn(&file->stable, edit, odds, random);
        } else if (!sim_one_in(random, odds.lose_sector)) {
            apply(&file->stable, edit);
        }
    }
    forget_edits(file);
    file->cached.size = 0;
    hf_buf_add(&file->cached, hf_buf_span(&file->stable));
}

void sim_file_flip(sim_file *file, uint64_t position, uint8_t mask) {
    HF_ASSERT(position < file->stable.size && position < file->cached.size);
    file->stable.data[position] ^= mask;
    file->cached.data[position] ^= mask;
}
