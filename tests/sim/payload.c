#include "sim/payload.h"

#include "sim/random.h"
#include "store/files.h"

hf_message sim_payload_make(const sim_envelope *envelope, size_t size, hf_buf *scratch) {
    sim_random random = sim_random_of(envelope->number);
    size_t padding = sim_below(&random, 24);
    sim_envelope_write(envelope, scratch);
    uint8_t *content = hf_buf_extend(scratch, padding + size);
    /* Some are all zeros, as unwritten parts of a file are. */
    if (sim_one_in(&random, 8)) {
        memset(content, 0, padding + size);
    } else {
        sim_fill(&random, content, padding + size);
    }
    return (hf_message){.encoding = HF_ENCODING_AMQP,
                        .envelope = {scratch->data, scratch->size - size},
                        .body = {content + padding, size}};
}

sim_payload sim_payload_of(const hf_message *message) {
    uint64_t sums = (uint64_t)hf_crc(message->envelope.data, message->envelope.size) << 32 |
                    hf_crc(message->body.data, message->body.size);
    return (sim_payload){sim_envelope_read(message->envelope).number, message->body.size, sums};
}

bool sim_payload_matches(sim_payload payload, const hf_message *message) {
    sim_payload found = sim_payload_of(message);
    return message->encoding == HF_ENCODING_AMQP && found.size == payload.size &&
           found.sums == payload.sums;
}
