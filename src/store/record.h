/* record.h: the unit of change, and the two records that store a message.
 *
 *   record:   crc u32 | payload size u32 | type u8 | payload
 *   MESSAGE:  handle u64 | encoding u8 | notes str32 | envelope str32 | body
 *   APPEND:   time u64 | (log u64 | offset u64 | label u64)+     always straight after its MESSAGE
 *
 * A handle is the journal address at which the MESSAGE was first written. */
#pragma once

#include "base/buf.h"
#include "store/files.h"
#include "store/message.h"

enum {
    HF_RECORD_MESSAGE = 1,
    HF_RECORD_APPEND = 2,
    HF_RECORD_DIRECTORY = 3,      /* Ends a pack. */
    HF_RECORD_FIRST_FOREIGN = 16, /* From here on, types belong to the state machine. */
};

#define HF_RECORD_HEAD_SIZE ((size_t)9)
#define HF_MESSAGE_HEAD_SIZE ((size_t)17)
#define HF_APPEND_HEAD_SIZE ((size_t)8)
#define HF_PLACEMENT_SIZE ((size_t)24)
/* In milliseconds: some 8,900 years, which leaves 16 bits of a word free. */
#define HF_TIME_MAX (((uint64_t)1 << 48) - 1)
/* Bounds what a damaged size field can make us read. */
#define HF_RECORD_SIZE_MAX (512 * HF_MIB)

typedef struct {
    uint8_t type;
    hf_span payload;
    hf_span whole;
} hf_record;

/* A place in a log. */
typedef struct {
    uint64_t log, offset;
} hf_position;

static inline hf_position hf_read_position(hf_reader *reader) {
    uint64_t log = hf_read_u64(reader);
    return (hf_position){log, hf_read_u64(reader)};
}
static inline uint8_t *hf_put_position(uint8_t *at, hf_position position) {
    return hf_put_u64(hf_put_u64(at, position.log), position.offset);
}

/* One item of an APPEND. */
typedef struct {
    hf_position position;
    uint64_t label;
} hf_placement;

static inline hf_placement hf_read_placement(hf_reader *reader) {
    hf_position position = hf_read_position(reader);
    return (hf_placement){position, hf_read_u64(reader)};
}

/* The size of the whole record that claims to start with these HF_RECORD_HEAD_SIZE bytes. */
static inline size_t hf_record_size(const uint8_t *head) {
    return HF_RECORD_HEAD_SIZE + hf_load_u32(head + 4);
}

/* Takes the next record without checking its sum. False at the end, or when it is cut short. */
static inline bool hf_record_next(hf_reader *records, hf_record *record) {
    if (records->left < HF_RECORD_HEAD_SIZE) return false;
    const uint8_t *head = records->next;
    size_t size = hf_record_size(head);
    if (size > hf_min(records->left, HF_RECORD_SIZE_MAX)) return false;
    hf_span whole = {head, hf_read_span(records, size).size};
    *record = (hf_record){head[8], {head + HF_RECORD_HEAD_SIZE, size - HF_RECORD_HEAD_SIZE}, whole};
    return true;
}
static inline bool hf_record_intact(const hf_record *record) {
    return hf_crc_holds(record->whole.data, record->whole.size);
}

/* Fills in the head before a payload that is in place. */
static inline void hf_record_seal(uint8_t *head, uint8_t type, size_t payload_size) {
    HF_ASSERT(payload_size <= HF_RECORD_SIZE_MAX - HF_RECORD_HEAD_SIZE);
    hf_put_u8(hf_put_u32(head + 4, (uint32_t)payload_size), type);
    hf_crc_seal(head, HF_RECORD_HEAD_SIZE + payload_size);
}
static inline void hf_record_add(hf_buf *records, uint8_t type, hf_span payload) {
    uint8_t *head = hf_buf_extend(records, HF_RECORD_HEAD_SIZE + payload.size);
    hf_put_span(head + HF_RECORD_HEAD_SIZE, payload);
    hf_record_seal(head, type, payload.size);
}

static inline size_t hf_message_payload_size(const hf_message *message) {
    return HF_MESSAGE_HEAD_SIZE + message->notes.size + message->envelope.size + message->body.size;
}
static inline void hf_message_encode(uint8_t *at, uint64_t handle, const hf_message *message) {
    at = hf_put_u8(hf_put_u64(at, handle), message->encoding);
    at = hf_put_span(hf_put_u32(at, (uint32_t)message->notes.size), message->notes);
    at = hf_put_u32(at, (uint32_t)message->envelope.size);
    hf_put_span(hf_put_span(at, message->envelope), message->body);
}
static inline bool hf_message_decode(hf_span payload, uint64_t *handle, hf_message *message) {
    hf_reader reader = hf_reader_of(payload);
    *handle = hf_read_u64(&reader);
    message->encoding = hf_read_u8(&reader);
    message->notes = hf_read_str32(&reader);
    message->envelope = hf_read_str32(&reader);
    message->body = hf_read_rest(&reader);
    return !reader.failed && message->encoding > 0 && message->encoding < HF_ENCODING_COUNT;
}

/* A MESSAGE with its APPEND. */
typedef struct {
    uint64_t handle;
    hf_message message;
    size_t message_size; /* Of the MESSAGE record. */
    uint64_t time_ms;
    hf_span placements;
    hf_span whole; /* Both records. */
} hf_stored;

/* Given a MESSAGE just taken from `records`, takes its APPEND too. Checks no sums. */
static inline bool hf_stored_read(const hf_record *first, hf_reader *records, hf_stored *stored) {
    hf_record append;
    if (first->type != HF_RECORD_MESSAGE || !hf_record_next(records, &append) ||
        append.type != HF_RECORD_APPEND ||
        append.payload.size % HF_PLACEMENT_SIZE != HF_APPEND_HEAD_SIZE) {
        return false;
    }
    stored->message_size = first->whole.size;
    hf_reader fields = hf_reader_of(append.payload);
    stored->time_ms = hf_read_u64(&fields);
    stored->placements = hf_read_rest(&fields);
    stored->whole = (hf_span){first->whole.data, first->whole.size + append.whole.size};
    return stored->time_ms <= HF_TIME_MAX &&
           hf_message_decode(first->payload, &stored->handle, &stored->message);
}
