#include "sim/payload.h"

#include "sim/random.h"

hf_message sim_payload_message(sim_payload payload, hf_buf *scratch) {
    sim_random random = sim_random_of(payload.number);
    size_t padding = sim_below(&random, 24);
    scratch->size = 0;
    hf_buf_add_u64(scratch, payload.number);
    uint8_t *content = hf_buf_extend(scratch, padding + payload.size);
    /* Some are all zeros, as unwritten parts of a file are. */
    if (sim_one_in(&random, 8)) {
        memset(content, 0, padding + payload.size);
    } else {
        sim_fill(&random, content, padding + payload.size);
    }
    return (hf_message){HF_ENCODING_AMQP,
                        {scratch->data, scratch->size - payload.size},
                        {content + padding, payload.size}};
}

uint64_t sim_payload_number(const hf_message *message) {
    hf_reader reader = hf_reader_of(message->envelope);
    return hf_read_u64(&reader);
}

bool sim_payload_matches(sim_payload payload, const hf_message *message) {
    hf_buf scratch = {0};
    hf_message expected = sim_payload_message(payload, &scratch);
    bool equal = message->encoding == expected.encoding &&
                 hf_span_equal(message->envelope, expected.envelope) &&
                 hf_span_equal(message->body, expected.body);
    hf_buf_free(&scratch);
    return equal;
}
