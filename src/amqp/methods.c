#include "amqp/methods.h"

#include "amqp/channel.h"
#include "amqp/errors.h"
#include "amqp/table.h"

typedef enum {
    AT_ONCE,
    AFTER_PUBLISHES, /* It must see the channel's earlier publishes, so it waits for them. */
} timing;

typedef struct {
    amqp_method_id id;
    timing timing;
    const char *layout;
    amqp_handler *handle;
} method;

/* The most frequent come first. */
static const method methods[] = {
    {AMQP_BASIC_PUBLISH, AT_ONCE, "2ss1", amqp_basic_publish},
    {AMQP_BASIC_ACK, AT_ONCE, "81", amqp_basic_ack},
    {AMQP_BASIC_NACK, AT_ONCE, "81", amqp_basic_nack},
    {AMQP_BASIC_REJECT, AT_ONCE, "81", amqp_basic_reject},
    {AMQP_BASIC_GET, AFTER_PUBLISHES, "2s1", amqp_basic_get},
    {AMQP_TX_COMMIT, AFTER_PUBLISHES, "", amqp_tx_commit},
    {AMQP_TX_ROLLBACK, AT_ONCE, "", amqp_tx_rollback},
    {AMQP_TX_SELECT, AT_ONCE, "", amqp_tx_select},
    {AMQP_CONFIRM_SELECT, AT_ONCE, "1", amqp_confirm_select},
    {AMQP_BASIC_QOS, AT_ONCE, "421", amqp_basic_qos},
    {AMQP_BASIC_CONSUME, AFTER_PUBLISHES, "2ss1T", amqp_basic_consume},
    {AMQP_BASIC_CANCEL, AFTER_PUBLISHES, "s1", amqp_basic_cancel},
    {AMQP_BASIC_RECOVER, AT_ONCE, "1", amqp_basic_recover},
    {AMQP_BASIC_RECOVER_ASYNC, AT_ONCE, "1", amqp_basic_recover},
    {AMQP_QUEUE_DECLARE, AFTER_PUBLISHES, "2s1T", amqp_queue_declare},
    {AMQP_QUEUE_PURGE, AFTER_PUBLISHES, "2s1", amqp_queue_purge},
    {AMQP_QUEUE_DELETE, AFTER_PUBLISHES, "2s1", amqp_queue_delete},
    {AMQP_QUEUE_BIND, AT_ONCE, "2sss1T", amqp_queue_bind},
    {AMQP_QUEUE_UNBIND, AT_ONCE, "2sssT", amqp_queue_unbind},
    {AMQP_EXCHANGE_DECLARE, AT_ONCE, "2ss1T", amqp_exchange_declare},
    {AMQP_EXCHANGE_DELETE, AT_ONCE, "2s1", amqp_exchange_delete},
    {AMQP_EXCHANGE_BIND, AT_ONCE, "2sss1T", amqp_exchange_bind},
    {AMQP_EXCHANGE_UNBIND, AT_ONCE, "2sss1T", amqp_exchange_unbind},
    {AMQP_CHANNEL_OPEN, AT_ONCE, "s", amqp_channel_open},
    {AMQP_CHANNEL_FLOW, AT_ONCE, "1", amqp_channel_flow},
    {AMQP_CHANNEL_CLOSE, AT_ONCE, "2s22", amqp_channel_close},
    {AMQP_ACCESS_REQUEST, AT_ONCE, "s1", amqp_access_request},
};

static inline bool follows_layout(const char *layout, hf_reader fields) {
    for (; *layout != '\0'; layout++) {
        if (*layout == 's') {
            hf_read_str8(&fields);
        } else if (*layout == 'S') {
            hf_read_str32(&fields);
        } else if (*layout == 'T') {
            if (!amqp_table_valid(hf_read_str32(&fields))) return false;
        } else {
            hf_read_span(&fields, (size_t)(*layout - '0'));
        }
    }
    return hf_reader_finished(&fields);
}

bool amqp_fields_check(amqp_connection *connection, uint32_t method_id, const char *layout,
                       hf_reader fields) {
    if (follows_layout(layout, fields)) return true;
    amqp_connection_fail(
        connection, method_id, AMQP_FRAME_ERROR,
        "cannot decode the method's fields, or a table is nested more than %d deep",
        AMQP_TABLE_DEPTH_MAX);
    return false;
}

static const method *find_method(uint32_t id) {
    for (size_t i = 0; i < HF_COUNT(methods); i++) {
        if (methods[i].id == id) return &methods[i];
    }
    return NULL;
}

void amqp_method_dispatch(amqp_channel *channel, hf_span payload) {
    amqp_connection *connection = channel->connection;
    hf_reader fields = hf_reader_of(payload);
    uint32_t id = hf_read_u32(&fields);
    const method *found = find_method(id);
    channel->method = id;
    if (channel->state == AMQP_CHANNEL_UNUSED && id != AMQP_CHANNEL_OPEN) {
        amqp_connection_fail(connection, id, AMQP_CHANNEL_ERROR, "expected 'channel.open'");
    } else if (found == NULL) {
        amqp_connection_fail(connection, id, AMQP_COMMAND_INVALID, "unimplemented method");
    } else if (amqp_fields_check(connection, id, found->layout, fields) &&
               (found->timing == AT_ONCE || amqp_channel_await(channel, channel->last_ticket))) {
        found->handle(channel, &fields);
    }
}
