/* stream.h: what a protocol sees of the network, and the network of a protocol. All of it is
 * used on the loop thread, and no call in hf_stream_ops calls back before it returns. */
#pragma once

#include "base/buf.h"

typedef struct hf_stream hf_stream;
typedef struct hf_protocol hf_protocol;

typedef struct {
    /* Asks for `out` to be written at the end of this turn of the loop. */
    void (*flush)(hf_stream *stream);
    /* Stops and restarts `receive`. On restart, unconsumed bytes are offered again. */
    void (*pause)(hf_stream *stream, bool paused);
    /* Receives no more, writes what it can of `out` within a few seconds, then ends. */
    void (*close)(hf_stream *stream);
} hf_stream_ops;

/* One client's connection. */
struct hf_stream {
    const hf_stream_ops *ops;
    /* Who gets `receive`, `drained` and `closed`. It starts as the listener's, which may pass the
     * stream on to another, and then calls that one's `accepted`. */
    hf_protocol *protocol;
    hf_buf out;          /* The protocol appends, then calls hf_stream_flush. */
    size_t writing_size; /* Taken from `out`, and not yet accepted by the peer. */
    bool flush_asked;    /* Cleared by the network when it takes `out`. */
    bool from_loopback;
    char peer[56];    /* Address and port, for the log. */
    void *connection; /* The protocol's own. */
};

static inline void hf_stream_flush(hf_stream *stream) {
    if (stream->flush_asked) return;
    stream->flush_asked = true;
    stream->ops->flush(stream);
}
static inline size_t hf_stream_unsent(const hf_stream *stream) {
    return stream->out.size + stream->writing_size;
}

struct hf_protocol {
    void (*accepted)(hf_protocol *protocol, hf_stream *stream);
    /* Returns how many bytes it consumed. The rest is offered again with what arrives next, so the
     * protocol bounds it, by refusing oversized frames and by pausing. */
    size_t (*receive)(hf_stream *stream, hf_span bytes);
    /* All that the network had taken from `out` has been written. */
    void (*drained)(hf_stream *stream);
    /* The last call for each accepted stream, whichever side ended it. */
    void (*closed)(hf_stream *stream);
    /* Every HF_TICK_MS or so, with a monotonic time. The first comes before any `accepted`. */
    void (*tick)(hf_protocol *protocol, uint64_t now_ms);
    /* Tells each client that the broker is stopping, and closes its stream. */
    void (*shut_down)(hf_protocol *protocol);
};

#define HF_TICK_MS 250

typedef struct hf_dialer hf_dialer;
struct hf_dialer {
    /* Connects to HOST:PORT without blocking. The stream takes output at once, and gets no
     * `accepted`; if the connection cannot be made, `closed` follows. */
    hf_stream *(*dial)(hf_dialer *dialer, const char *address);
};
