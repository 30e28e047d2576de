#include "cluster/source.h"

#include "base/log.h"

enum {
    IDLE_MS_MAX = 60000
};

#define ASK_SIZE_MAX (4 * HF_MIB)

void hf_copy_ask_send(hf_wire *wire, const hf_copy_ask *ask) {
    size_t start = 0;
    hf_buf *out = hf_wire_start(wire, &start);
    hf_buf_add_u64(out, ask->request);
    hf_buf_add_u8(out, ask->of_checkpoint);
    hf_buf_add_u8(out, (uint8_t)ask->file.kind);
    hf_buf_add_u64(out, ask->file.number);
    hf_buf_add_u64(out, ask->position);
    hf_buf_add_u32(out, (uint32_t)ask->size);
    hf_wire_send(wire, HF_FRAME_COPY_ASK, start);
}

void hf_source_receive_ask(hf_peer *peer, hf_reader *fields) {
    hf_source *self = &peer->source;
    hf_copy_ask ask = {.request = hf_read_u64(fields)};
    ask.of_checkpoint = hf_read_u8(fields);
    ask.file.kind = hf_read_u8(fields);
    ask.file.number = hf_read_u64(fields);
    ask.position = hf_read_u64(fields);
    ask.size = hf_read_u32(fields);
    if (!hf_reader_finished(fields) || ask.file.kind >= HF_FILE_KIND_COUNT ||
        ask.size > ASK_SIZE_MAX)
        return;
    if (ask.of_checkpoint && ask.position == 0) hf_source_end(peer);
    self->ask = ask;
    self->asked = true;
    self->asked_ms = peer->node->now_ms;
}

void hf_source_receive_end(hf_peer *peer, hf_reader *fields) {
    if (hf_read_u8(fields) && peer->source.exporting) {
        hf_log(HF_LOG_ERROR, "cluster: node %u has found damage in what it copied from here",
               peer->id);
        peer->node->damaged = true;
    }
    hf_source_end(peer);
}

void hf_source_end(hf_peer *peer) {
    hf_source *self = &peer->source;
    self->asked = false;
    self->ending = self->reading;
    if (self->reading) return;
    self->exporting = false;
    hf_export_free(&self->export);
    hf_buf_free(&self->data);
}

static void answer(hf_peer *peer, uint64_t request, hf_span bytes) {
    size_t start = 0;
    hf_buf *out = hf_wire_start(peer->wire, &start);
    hf_buf_add_u64(out, request);
    hf_buf_add_u64(out, peer->source.export.image.size);
    hf_buf_add(out, bytes);
    hf_wire_send(peer->wire, HF_FRAME_COPY_DATA, start);
}

static void read_piece(hf_job *job) {
    hf_peer *peer = HF_CONTAINER(job, hf_peer, source.job);
    hf_source *self = &peer->source;
    hf_disk *disk = peer->node->options.store.disk;
    const hf_copy_ask *ask = &self->job_ask;
    hf_file file = {0};
    self->data.size = 0;
    if (!hf_file_open(disk, ask->file, HF_OPEN_GROWING, &file, &self->error) ||
        !disk->read(&file, ask->position, hf_buf_extend(&self->data, ask->size), ask->size,
                    &self->error)) {
        self->data.size = 0;
    }
    hf_file_close(&file);
}

static void piece_read(hf_job *job) {
    hf_peer *peer = HF_CONTAINER(job, hf_peer, source.job);
    hf_source *self = &peer->source;
    self->reading = false;
    if (self->ending) {
        bool asked = self->asked;
        hf_source_end(peer);
        self->asked = asked;
        return;
    }
    if (self->data.size == 0) {
        hf_log(HF_LOG_ERROR, "cluster: cannot read for node %u: %s", peer->id, self->error.text);
        peer->node->damaged = true;
    }
    answer(peer, self->job_ask.request, hf_buf_span(&self->data));
}

void hf_source_turn(hf_peer *peer) {
    hf_source *self = &peer->source;
    hf_node *node = peer->node;
    const hf_copy_ask *ask = &self->ask;
    if (self->exporting && node->now_ms - self->asked_ms > IDLE_MS_MAX) hf_source_end(peer);
    if (!self->asked || self->reading) return;
    bool starts = ask->of_checkpoint && ask->position == 0;
    if (!node->consensus.running || (!self->exporting && !starts)) {
        self->asked = false;
        answer(peer, ask->request, (hf_span){0});
        return;
    }
    if (!self->exporting) hf_store_export(node->store, &self->export);
    self->exporting = true;
    const hf_buf *image = &self->export.image;
    if (image->size == 0) return;
    self->asked = false;
    if (ask->of_checkpoint) {
        size_t position = hf_min(ask->position, image->size);
        answer(peer, ask->request,
               (hf_span){image->data + position, hf_min(ask->size, image->size - position)});
        return;
    }
    self->reading = true;
    self->job_ask = *ask;
    self->job = (hf_job){.run = read_piece, .done = piece_read};
    hf_node_submit(node, HF_LANE_COPY, &self->job);
}
