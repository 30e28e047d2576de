/* transaction.c: holds publishes and settlements back, then puts them all in one journal entry. */
#include "broker/publish.h"
#include "broker/shelving.h"

typedef struct {
    hf_held held;
    hf_outcome outcome;
} settlement;

struct hf_transaction {
    hf_broker *broker;
    /* ((queue u64 | gate u64)* str32 | count u32 | key str8* | hidden u32 | ttl u64 |
     *  message str32)* */
    hf_buf publishes;
    size_t publishes_size; /* In the journal, at most. */
    HF_VEC(settlement) settlements;
    HF_VEC(hf_target) targets;
    HF_VEC(hf_span) keys;
};

/* A transaction that grew beyond this gives its memory back when it ends. */
#define KEPT_SIZE_MAX (64 * HF_KIB)

hf_transaction *hf_transaction_create(hf_broker *broker) {
    hf_transaction *transaction = hf_alloc(sizeof *transaction);
    transaction->broker = broker;
    return transaction;
}

static void free_memory(hf_transaction *transaction) {
    hf_buf_free(&transaction->publishes);
    free(transaction->settlements.items);
    free(transaction->targets.items);
    free(transaction->keys.items);
    *transaction = (hf_transaction){.broker = transaction->broker};
}

void hf_transaction_destroy(hf_transaction *transaction) {
    if (transaction != NULL) free_memory(transaction);
    free(transaction);
}

void hf_transaction_publish(hf_transaction *transaction, hf_targets targets,
                            const hf_publication *publication) {
    hf_buf *publishes = &transaction->publishes;
    hf_buf_add_u32(publishes, (uint32_t)(targets.count * 2 * sizeof(uint64_t)));
    for (size_t i = 0; i < targets.count; i++) {
        hf_buf_add_u64(publishes, targets.items[i].queue->id);
        hf_buf_add_u64(publishes, targets.items[i].gate != NULL ? targets.items[i].gate->id : 0);
    }
    hf_buf_add_u32(publishes, (uint32_t)publication->key_count);
    for (size_t i = 0; i < publication->key_count; i++)
        hf_buf_add_str8(publishes, publication->keys[i]);
    hf_buf_add_u32(publishes, (uint32_t)publication->hidden_key_count);
    hf_buf_add_u64(publishes, publication->ttl_ms);
    size_t size = hf_message_payload_size(&publication->message);
    hf_buf_add_u32(publishes, (uint32_t)size);
    hf_message_encode(hf_buf_extend(publishes, size), 0, &publication->message);
    transaction->publishes_size += hf_publish_size(publication, targets.count);
}

void hf_transaction_settle(hf_transaction *transaction, hf_held held, hf_outcome outcome) {
    HF_VEC_PUSH(transaction->settlements, (settlement){held, outcome});
}

size_t hf_transaction_size(const hf_transaction *transaction) {
    return transaction->publishes_size + transaction->settlements.count * HF_SHELVE_ONE_SIZE;
}

/* Leaves out the queues that have gone since. */
static hf_parcel read_parcel(hf_transaction *transaction, hf_reader *publishes,
                             hf_publication *publication) {
    const hf_broker *broker = transaction->broker;
    transaction->targets.count = transaction->keys.count = 0;
    for (hf_reader ids = hf_reader_of(hf_read_str32(publishes)); ids.left > 0;) {
        hf_queue *queue = hf_queue_by_id(broker, hf_read_u64(&ids));
        hf_exchange *gate = hf_exchange_by_id(broker, hf_read_u64(&ids));
        if (queue != NULL && !hf_queue_going(queue))
            HF_VEC_PUSH(transaction->targets, (hf_target){queue, gate});
    }
    for (uint32_t left = hf_read_u32(publishes); left > 0; left--) {
        HF_VEC_PUSH(transaction->keys, hf_read_str8(publishes));
    }
    publication->keys = transaction->keys.items;
    publication->key_count = transaction->keys.count;
    publication->hidden_key_count = hf_read_u32(publishes);
    publication->ttl_ms = hf_read_u64(publishes);
    uint64_t handle = 0;
    hf_message_decode(hf_read_str32(publishes), &handle, &publication->message);
    return (hf_parcel){publication,
                       {transaction->targets.items, transaction->targets.count},
                       .deduplicated = true};
}

/* Goes on after a wait, so that all the ids that need the disk are looked up at once. */
static hf_status try_all(hf_transaction *transaction, hf_waiter *waiter) {
    hf_status outcome = HF_DONE;
    hf_publish_start_trial(transaction->broker);
    hf_publication publication;
    for (hf_reader rest = hf_reader_of(hf_buf_span(&transaction->publishes)); rest.left > 0;) {
        hf_parcel parcel = read_parcel(transaction, &rest, &publication);
        hf_status status = hf_publish_try(transaction->broker, &parcel, waiter);
        if (status == HF_FULL && outcome == HF_DONE) return HF_FULL;
        if (status == HF_AGAIN) outcome = HF_AGAIN;
    }
    return outcome;
}

hf_status hf_transaction_commit(hf_transaction *transaction, hf_waiter *waiter, hf_ticket *ticket) {
    hf_broker *broker = transaction->broker;
    hf_status status = try_all(transaction, waiter);
    if (status != HF_DONE) return status;
    for (size_t i = 0; i < transaction->settlements.count; i++) {
        settlement next = transaction->settlements.items[i];
        hf_settle(broker, next.held, next.outcome);
    }
    hf_shelving_record(broker, transaction->publishes_size);
    hf_publication publication;
    for (hf_reader rest = hf_reader_of(hf_buf_span(&transaction->publishes)); rest.left > 0;) {
        hf_parcel parcel = read_parcel(transaction, &rest, &publication);
        hf_publish_tried(broker, &parcel);
        broker->stats.published++;
        broker->stats.dropped[HF_DROP_UNROUTABLE] += parcel.targets.count == 0;
    }
    hf_transaction_rollback(transaction);
    *ticket = hf_store_last_index(broker->store);
    return HF_DONE;
}

void hf_transaction_rollback(hf_transaction *transaction) {
    if (hf_transaction_size(transaction) > KEPT_SIZE_MAX) free_memory(transaction);
    transaction->publishes.size = transaction->settlements.count = transaction->publishes_size = 0;
}
