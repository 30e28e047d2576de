#include "cluster/packet.h"

enum {
    WORD_COUNT = sizeof(hf_packet) / sizeof(uint64_t)
};

typedef union {
    hf_packet packet;
    uint64_t words[WORD_COUNT];
} as_words;

void hf_packet_send(hf_wire *wire, const hf_packet *packet, hf_span records) {
    size_t start = 0;
    hf_buf *out = hf_wire_start(wire, &start);
    as_words fields = {*packet};
    for (size_t i = 0; i < WORD_COUNT; i++) hf_buf_add_u64(out, fields.words[i]);
    hf_buf_add(out, records);
    hf_wire_send(wire, HF_FRAME_PACKET, start);
}

hf_packet hf_packet_read(hf_reader *fields) {
    as_words read;
    for (size_t i = 0; i < WORD_COUNT; i++) read.words[i] = hf_read_u64(fields);
    return read.packet;
}
