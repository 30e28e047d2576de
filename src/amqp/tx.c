#include "amqp/tx.h"

#include "amqp/consumer.h"
#include "amqp/errors.h"
#include "amqp/methods.h"
#include "amqp/publish.h"
#include "amqp/reply_to.h"
#include "amqp/staging.h"

struct amqp_tx {
    hf_transaction *changes;
    /* (reply address str8, empty for a return | envelope str32 | body str32)* */
    hf_buf deferred;
    bool publishes;
    bool committing; /* It is in the journal, and tx.commit is handled again once that is safe. */
};

void amqp_tx_publish(amqp_tx *tx, hf_targets targets, const hf_publication *publication) {
    hf_transaction_publish(tx->changes, targets, publication);
    tx->publishes = true;
}

void amqp_tx_settle(amqp_tx *tx, hf_held held, hf_outcome outcome) {
    hf_transaction_settle(tx->changes, held, outcome);
}

void amqp_tx_defer_reply(amqp_tx *tx, hf_span address, const hf_message *message) {
    /* One message can name thousands of addresses; amqp_tx_check_size follows. */
    if (amqp_tx_size(tx) > HF_TRANSACTION_SIZE_MAX) return;
    hf_buf_add_str8(&tx->deferred, address);
    hf_buf_add_str32(&tx->deferred, message->envelope);
    hf_buf_add_str32(&tx->deferred, message->body);
}

void amqp_tx_defer_return(amqp_tx *tx, const hf_message *message) {
    amqp_tx_defer_reply(tx, (hf_span){0}, message);
}

static void send_deferred(amqp_channel *channel) {
    hf_reader deferred = hf_reader_of(hf_buf_span(&channel->tx->deferred));
    while (deferred.left > 0) {
        hf_span address = hf_read_str8(&deferred);
        hf_message message = {.encoding = HF_ENCODING_AMQP};
        message.envelope = hf_read_str32(&deferred);
        message.body = hf_read_str32(&deferred);
        if (address.size == 0) {
            amqp_return(channel, &message);
        } else {
            amqp_reply_send(channel, address, &message);
        }
    }
}

size_t amqp_tx_size(const amqp_tx *tx) {
    return hf_transaction_size(tx->changes) + tx->deferred.size;
}

void amqp_tx_check_size(amqp_channel *channel) {
    if (amqp_tx_size(channel->tx) > HF_TRANSACTION_SIZE_MAX) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "transaction is larger than max size %zu", HF_TRANSACTION_SIZE_MAX);
    }
    amqp_staging_recount(channel);
}

void amqp_tx_destroy(amqp_channel *channel) {
    if (channel->tx == NULL) return;
    amqp_ledger_rollback(&channel->ledger);
    hf_transaction_destroy(channel->tx->changes);
    hf_buf_free(&channel->tx->deferred);
    free(channel->tx);
    channel->tx = NULL;
}

void amqp_tx_select(amqp_channel *channel, hf_reader *fields) {
    (void)fields;
    if (channel->confirms.selected) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "cannot switch from confirm to tx mode");
        return;
    }
    if (channel->tx == NULL) {
        channel->tx = hf_alloc(sizeof *channel->tx);
        channel->tx->changes = hf_transaction_create(amqp_broker_of(channel));
    }
    amqp_channel_signal(channel, AMQP_TX_SELECT_OK);
}

static amqp_tx *require_tx(amqp_channel *channel) {
    if (channel->tx != NULL) return channel->tx;
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "channel is not transactional");
    return NULL;
}

static void start_afresh(amqp_channel *channel, amqp_method_id answer) {
    amqp_tx *tx = channel->tx;
    hf_buf_free(&tx->deferred);
    *tx = (amqp_tx){.changes = tx->changes};
    amqp_staging_recount(channel);
    amqp_channel_signal(channel, answer);
}

/* False when the channel has been parked or failed, with nothing done. */
static bool submit(amqp_channel *channel, amqp_tx *tx) {
    /* Acknowledgements alone need no admission: they are what clears a full disk. */
    if (tx->publishes && !amqp_channel_admit(channel, hf_transaction_size(tx->changes)))
        return false;
    hf_ticket ticket = 0;
    hf_status status = hf_transaction_commit(tx->changes, &channel->waiter, &ticket);
    if (status == HF_FULL) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "transaction rolled back: it would take a queue past its length limit");
    }
    if (status != HF_DONE) return false;
    channel->last_ticket = hf_max(channel->last_ticket, ticket);
    tx->committing = true;
    amqp_commit_acks(channel);
    return true;
}

void amqp_tx_commit(amqp_channel *channel, hf_reader *fields) {
    (void)fields;
    amqp_tx *tx = require_tx(channel);
    if (tx == NULL || (!tx->committing && !submit(channel, tx))) return;
    if (!amqp_channel_await(channel, channel->last_ticket)) return;
    send_deferred(channel);
    start_afresh(channel, AMQP_TX_COMMIT_OK);
}

void amqp_tx_rollback(amqp_channel *channel, hf_reader *fields) {
    (void)fields;
    amqp_tx *tx = require_tx(channel);
    if (tx == NULL) return;
    hf_transaction_rollback(tx->changes);
    amqp_ledger_rollback(&channel->ledger);
    start_afresh(channel, AMQP_TX_ROLLBACK_OK);
}
