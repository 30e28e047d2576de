/* transaction.c: holds publishes and settlements back, then puts them all in one journal entry. */
#include "broker/cursor.h"

typedef struct {
    hf_held held;
    hf_outcome outcome;
} settlement;

struct hf_transaction {
    hf_broker *broker;
    hf_buf publishes; /* (queue ids str32 | message str32)* */
    HF_VEC(settlement) settlements;
    HF_VEC(hf_queue *) targets;
    size_t size;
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
    *transaction = (hf_transaction){.broker = transaction->broker};
}

void hf_transaction_destroy(hf_transaction *transaction) {
    if (transaction != NULL) free_memory(transaction);
    free(transaction);
}

void hf_transaction_publish(hf_transaction *transaction, hf_targets targets,
                            const hf_message *message) {
    hf_buf *publishes = &transaction->publishes;
    hf_buf_add_u32(publishes, (uint32_t)(targets.count * sizeof(uint64_t)));
    for (size_t i = 0; i < targets.count; i++) hf_buf_add_u64(publishes, targets.queues[i]->id);
    size_t size = hf_message_payload_size(message);
    hf_buf_add_u32(publishes, (uint32_t)size);
    hf_message_encode(hf_buf_extend(publishes, size), 0, message);
    transaction->size += hf_store_message_size(message, targets.count);
}

void hf_transaction_settle(hf_transaction *transaction, hf_held held, hf_outcome outcome) {
    HF_VEC_PUSH(transaction->settlements, (settlement){held, outcome});
    transaction->size += HF_SETTLE_RECORD_SIZE;
}

size_t hf_transaction_size(const hf_transaction *transaction) {
    return transaction->size;
}

static void commit_publish(hf_transaction *transaction, hf_reader *publishes) {
    transaction->targets.count = 0;
    for (hf_reader ids = hf_reader_of(hf_read_str32(publishes)); ids.left > 0;) {
        hf_queue *queue = hf_queue_by_id(transaction->broker, hf_read_u64(&ids));
        if (queue != NULL) HF_VEC_PUSH(transaction->targets, queue);
    }
    uint64_t handle = 0;
    hf_message message;
    hf_message_decode(hf_read_str32(publishes), &handle, &message);
    hf_publish(transaction->broker,
               (hf_targets){transaction->targets.items, transaction->targets.count}, &message);
}

hf_ticket hf_transaction_commit(hf_transaction *transaction) {
    hf_broker *broker = transaction->broker;
    hf_store_reserve(broker->store, transaction->size);
    for (hf_reader publishes = hf_reader_of(hf_buf_span(&transaction->publishes));
         publishes.left > 0;) {
        commit_publish(transaction, &publishes);
    }
    for (size_t i = 0; i < transaction->settlements.count; i++) {
        settlement next = transaction->settlements.items[i];
        hf_cursor_settle_now(broker, next.held, next.outcome);
    }
    hf_transaction_rollback(transaction);
    return hf_store_last_index(broker->store);
}

void hf_transaction_rollback(hf_transaction *transaction) {
    if (transaction->size > KEPT_SIZE_MAX) free_memory(transaction);
    transaction->publishes.size = transaction->settlements.count = transaction->size = 0;
}
