#include "cluster/wire.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/log.h"
#include "cluster/node.h"
#include "store/record.h"

enum {
    PROOF_SIZE = 32,
    HANDSHAKE_FRAME_MAX = 512,
    SILENCE_MS_MAX = 3000,
    STRANGER_LOG_EVERY_MS = 1000,
};

#define FRAME_MAX (HF_CALL_SIZE_MAX + HF_KIB)

/* ---- Coming and going ---- */

static hf_wire *add_wire(hf_wires *wires, hf_stream *stream, hf_frame_type awaited) {
    hf_wire *wire = hf_alloc(sizeof *wire);
    *wire = (hf_wire){wires, stream, .awaited = awaited, .heard_ms = wires->now_ms(wires)};
    stream->protocol = &wires->protocol;
    stream->connection = wire;
    hf_list_push(&wires->all, &wire->link);
    return wire;
}

hf_stream *hf_wire_release(hf_wire *wire) {
    hf_stream *stream = wire->stream;
    stream->connection = NULL;
    hf_list_remove(&wire->link);
    free(wire);
    return stream;
}

void hf_wire_close(hf_wire *wire) {
    hf_stream *stream = hf_wire_release(wire);
    stream->ops->close(stream);
}

static void lose(hf_wire *wire) {
    wire->wires->lost(wire, false);
    hf_wire_close(wire);
}

hf_buf *hf_wire_start(hf_wire *wire, size_t *start) {
    hf_buf *out = &wire->stream->out;
    *start = out->size;
    hf_buf_extend(out, HF_RECORD_HEAD_SIZE);
    return out;
}

void hf_wire_send(hf_wire *wire, hf_frame_type type, size_t start) {
    hf_buf *out = &wire->stream->out;
    hf_record_seal(out->data + start, (uint8_t)type, out->size - start - HF_RECORD_HEAD_SIZE);
    hf_stream_flush(wire->stream);
}

static void send_bytes(hf_wire *wire, hf_frame_type type, hf_span bytes) {
    size_t start = 0;
    hf_buf_add(hf_wire_start(wire, &start), bytes);
    hf_wire_send(wire, type, start);
}

static void log_refusal(hf_wire *wire, const char *verb, hf_span why) {
    hf_wires *wires = wire->wires;
    uint64_t now_ms = wires->now_ms(wires);
    wire->refused = why.size > 0;
    if (why.size == 0 || (!wire->dialed && now_ms < wires->quiet_until_ms)) return;
    if (!wire->dialed) wires->quiet_until_ms = now_ms + STRANGER_LOG_EVERY_MS;
    hf_log(HF_LOG_ERROR, "cluster: %s %s: %.*s", verb, wire->stream->peer, HF_SPAN_ARG(why));
}

void hf_wire_refuse(hf_wire *wire, const char *why) {
    log_refusal(wire, "refusing", hf_span_of(why));
    send_bytes(wire, HF_FRAME_REFUSAL, hf_span_of(why));
    lose(wire);
}

/* ---- The handshake ---- */

hf_wire *hf_wire_dial(hf_wires *wires, const char *address, const hf_introduction *ours) {
    hf_wire *wire =
        add_wire(wires, wires->dialer->dial(wires->dialer, address), HF_FRAME_CHALLENGE);
    wire->dialed = true;
    wire->ours = *ours;
    wires->random(wire->nonces[0], HF_NONCE_SIZE);
    uint8_t greeting[HF_PREAMBLE_SIZE + HF_NONCE_SIZE];
    hf_put_bytes(hf_put_preamble(greeting), wire->nonces[0], HF_NONCE_SIZE);
    send_bytes(wire, HF_FRAME_GREETING, (hf_span){greeting, sizeof greeting});
    return wire;
}

static void prove(const hf_wire *wire, bool by_dialer, hf_span introduction, uint8_t *proof) {
    hf_buf text = {0};
    hf_buf_add_u8(&text, by_dialer);
    hf_buf_add(&text, (hf_span){(const uint8_t *)wire->nonces, sizeof wire->nonces});
    hf_buf_add(&text, introduction);
    hf_span secret = wire->wires->secret;
    const uint8_t *made =
        HMAC(EVP_sha256(), secret.data, (int)secret.size, text.data, text.size, proof, NULL);
    HF_ASSERT(made != NULL);
    hf_buf_free(&text);
}

static void send_proof(hf_wire *wire) {
    const hf_introduction *ours = &wire->ours;
    hf_buf fields = {0};
    hf_buf_extend(&fields, PROOF_SIZE);
    hf_buf_add_u16(&fields, ours->from);
    hf_buf_add_u16(&fields, ours->to);
    hf_buf_add_u64(&fields, ours->cluster_id);
    hf_buf_add_u64(&fields, ours->boot_id);
    hf_buf_add_u8(&fields, ours->service);
    hf_buf_add_u8(&fields, ours->from_loopback);
    hf_buf_add(&fields, hf_span_of(ours->client));
    prove(wire, wire->dialed, (hf_span){fields.data + PROOF_SIZE, fields.size - PROOF_SIZE},
          fields.data);
    send_bytes(wire, HF_FRAME_PROOF, hf_buf_span(&fields));
    hf_buf_free(&fields);
}

static const char *take_proof(hf_wire *wire, hf_reader *fields) {
    hf_span given = hf_read_span(fields, PROOF_SIZE);
    uint8_t expected[PROOF_SIZE];
    prove(wire, !wire->dialed, (hf_span){fields->next, fields->left}, expected);
    if (fields->failed || CRYPTO_memcmp(given.data, expected, PROOF_SIZE) != 0)
        return "wrong cluster secret";
    hf_introduction *theirs = &wire->theirs;
    theirs->from = hf_read_u16(fields);
    theirs->to = hf_read_u16(fields);
    theirs->cluster_id = hf_read_u64(fields);
    theirs->boot_id = hf_read_u64(fields);
    theirs->service = hf_read_u8(fields);
    theirs->from_loopback = hf_read_u8(fields);
    hf_put_span((uint8_t *)theirs->client,
                hf_read_span(fields, hf_min(fields->left, sizeof theirs->client - 1)));
    const char *objection = fields->failed ? "a malformed introduction" : wire->wires->vet(wire);
    if (objection != NULL) return objection;
    if (!wire->dialed) send_proof(wire);
    wire->established = true;
    wire->wires->established(wire);
    return NULL;
}

static const char *take_nonce(hf_wire *wire, hf_reader *fields) {
    if (!wire->dialed) {
        hf_span preamble = hf_read_span(fields, HF_PREAMBLE_SIZE);
        if (fields->failed || hf_preamble_version(preamble.data) != HF_FORMAT_VERSION)
            return "the two nodes have different data formats";
    }
    if (fields->left != HF_NONCE_SIZE) return "it is not a holdfast node";
    hf_put_span(wire->nonces[wire->dialed], hf_read_rest(fields));
    wire->awaited = HF_FRAME_PROOF;
    if (wire->dialed) {
        send_proof(wire);
    } else {
        wire->wires->random(wire->nonces[1], HF_NONCE_SIZE);
        send_bytes(wire, HF_FRAME_CHALLENGE, (hf_span){wire->nonces[1], HF_NONCE_SIZE});
    }
    return NULL;
}

/* ---- Receiving ---- */

static void take_frame(hf_wire *wire, const hf_record *frame) {
    hf_reader fields = hf_reader_of(frame->payload);
    const char *objection = NULL;
    if (!hf_record_intact(frame)) {
        objection = wire->established ? "a frame has a bad checksum" : "it is not a holdfast node";
    } else if (frame->type == HF_FRAME_REFUSAL) {
        log_refusal(wire, "refused by", frame->payload);
        lose(wire);
    } else if (wire->established) {
        wire->wires->frame(wire, frame->type, &fields);
    } else if (frame->type != wire->awaited) {
        objection = "it is not a holdfast node";
    } else {
        objection = (frame->type == HF_FRAME_PROOF ? take_proof : take_nonce)(wire, &fields);
    }
    if (objection != NULL) hf_wire_refuse(wire, objection);
}

/* False when it has not all come yet. */
static bool take_next_frame(hf_wire *wire, hf_reader *rest) {
    uint64_t now_ms = wire->wires->now_ms(wire->wires);
    if (wire->established) wire->heard_ms = now_ms;
    if (rest->left >= HF_RECORD_HEAD_SIZE &&
        hf_record_size(rest->next) > (wire->established ? FRAME_MAX : HANDSHAKE_FRAME_MAX)) {
        hf_wire_refuse(wire, "it is not a holdfast node");
        return true;
    }
    hf_record frame;
    if (!hf_record_next(rest, &frame)) return false;
    take_frame(wire, &frame);
    return true;
}

static size_t receive(hf_stream *stream, hf_span bytes) {
    const hf_protocol *protocol = stream->protocol;
    hf_reader rest = hf_reader_of(bytes);
    /* Any frame may end the wire, or pass its stream on. */
    while (stream->protocol == protocol && stream->connection != NULL) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing a wire clears this pointer. */
        if (!take_next_frame(stream->connection, &rest)) return bytes.size - rest.left;
    }
    if (stream->protocol == protocol || rest.left == 0) return bytes.size;
    size_t taken = bytes.size - rest.left;
    return taken + stream->protocol->receive(stream, hf_read_rest(&rest));
}

static void accepted(hf_protocol *protocol, hf_stream *stream) {
    add_wire(HF_CONTAINER(protocol, hf_wires, protocol), stream, HF_FRAME_GREETING);
}

static void closed(hf_stream *stream) {
    hf_wire *wire = stream->connection;
    if (wire == NULL) return;
    wire->wires->lost(wire, true);
    hf_wire_release(wire);
}

/* The node's next turn sends more, and ticks by its own clock. */
static void drained(hf_stream *stream) {
    (void)stream;
}

static void tick(hf_protocol *protocol, uint64_t now_ms) {
    (void)protocol, (void)now_ms;
}

static void shut_down(hf_protocol *protocol) {
    hf_list *all = &HF_CONTAINER(protocol, hf_wires, protocol)->all;
    HF_LIST_EACH (link, all) lose(HF_CONTAINER(link, hf_wire, link));
}

void hf_wires_init(hf_wires *wires) {
    wires->protocol = (hf_protocol){accepted, receive, drained, closed, tick, shut_down};
}

void hf_wires_tick(hf_wires *wires) {
    uint64_t now_ms = wires->now_ms(wires);
    HF_LIST_EACH (link, &wires->all) {
        hf_wire *wire = HF_CONTAINER(link, hf_wire, link);
        if (now_ms - wire->heard_ms > SILENCE_MS_MAX) lose(wire);
    }
}
