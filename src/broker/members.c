/* MEMBERS:  count u8 | the cluster's own bytes */
#include "broker/members.h"

#include "broker/replica.h"

uint64_t hf_broker_add_nothing(hf_broker *broker) {
    return hf_store_add_entry(broker->store, HF_RECORD_NOTHING, (hf_span){0});
}

uint64_t hf_broker_add_members(hf_broker *broker, size_t count, hf_span members) {
    hf_buf *record = hf_record_start(broker);
    hf_buf_add_u8(record, (uint8_t)count);
    hf_buf_add(record, members);
    return hf_store_add_entry(broker->store, HF_RECORD_MEMBERS, hf_buf_span(record));
}

static hf_span members_in(hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    hf_read_u8(&reader);
    return hf_read_rest(&reader);
}

hf_span hf_broker_members(const hf_broker *broker) {
    return members_in(hf_buf_span(&broker->members));
}

size_t hf_broker_member_count(const hf_broker *broker) {
    return broker->members.size == 0 ? 1 : broker->members.data[0];
}

hf_span hf_entry_members(hf_span records) {
    hf_reader reader = hf_reader_of(records);
    hf_record first;
    bool found = hf_record_next(&reader, &first) && first.type == HF_RECORD_MEMBERS;
    return found ? members_in(first.payload) : (hf_span){0};
}

void hf_members_save(hf_broker *broker, hf_buf *records) {
    if (broker->members.size > 0)
        hf_record_add(records, HF_RECORD_MEMBERS, hf_buf_span(&broker->members));
}

bool hf_apply_members(hf_broker *broker, hf_span payload) {
    broker->members.size = 0;
    hf_buf_add(&broker->members, payload);
    return payload.size > 0;
}

bool hf_apply_nothing(hf_broker *broker, hf_span payload) {
    (void)broker;
    return payload.size == 0;
}
