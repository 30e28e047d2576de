#include "sim/cluster/net.h"

#include <stdio.h>

typedef struct {
    size_t size;
    uint64_t sent_ms, due_ms;
} burst;

typedef struct sim_end {
    hf_stream stream;
    sim_host *host, *far_host;
    struct sim_end *far; /* NULL once that has gone. */
    hf_buf bytes;        /* Arrived and not consumed, then those on their way. */
    size_t arrived_size;
    HF_VEC(burst) bursts;
    bool accepted, heard;
    bool closing; /* By its protocol. */
    bool ended;   /* The news of the far end's going follows the bytes. */
} end;

static end *end_of(hf_stream *stream) {
    return HF_CONTAINER(stream, end, stream);
}

/* The end of the turn looks at `flush_asked`. */
static void flush(hf_stream *stream) {
    (void)stream;
}

static void close_stream(hf_stream *stream) {
    end_of(stream)->closing = true;
}

static end *add_end(sim_host *host, sim_host *far_host) {
    /* Only tunnels pause, and no client comes through one. */
    static const hf_stream_ops ops = {.flush = flush, .close = close_stream};
    end *self = hf_alloc(sizeof *self);
    *self = (end){{.ops = &ops}, host, .far_host = far_host};
    snprintf(self->stream.peer, sizeof self->stream.peer, "host %zu", far_host->number + 1);
    HF_VEC_PUSH(host->ends, self);
    return self;
}

static void remove_end(end *self, bool silently) {
    sim_host *host = self->host;
    size_t at = 0;
    while (host->ends.items[at] != self) at++;
    host->ends.items[at] = host->ends.items[--host->ends.count];
    if (self->far != NULL) {
        self->far->far = NULL;
        self->far->ended |= !silently;
    }
    if (self->accepted) self->stream.protocol->closed(&self->stream);
    hf_buf_free(&self->stream.out);
    hf_buf_free(&self->bytes);
    free(self->bursts.items);
    free(self);
}

static hf_stream *dial(hf_dialer *dialer, const char *address) {
    sim_host *host = HF_CONTAINER(dialer, sim_host, dialer);
    sim_host *far_host = &host->net->hosts[address[0] - '0'];
    end *self = add_end(host, far_host);
    self->accepted = true;
    self->far = add_end(far_host, host);
    self->far->far = self;
    return &self->stream;
}

void sim_net_init(sim_net *net, uint64_t seed, sim_report *report) {
    *net = (sim_net){.report = report, .random = sim_random_of(seed)};
    for (size_t i = 0; i < SIM_HOSTS_MAX; i++) net->hosts[i] = (sim_host){{dial}, net, .number = i};
}

void sim_net_free(sim_net *net) {
    for (size_t i = 0; i < SIM_HOSTS_MAX; i++) {
        sim_host_hang_up(&net->hosts[i], true);
        free(net->hosts[i].ends.items);
    }
}

static void send_out(end *self) {
    sim_net *net = self->host->net;
    hf_buf *out = &self->stream.out;
    if (self->far != NULL) {
        uint64_t delay_ms = sim_magnitude(&net->random, net->delay_bits) - 1;
        hf_buf_add(&self->far->bytes, hf_buf_span(out));
        HF_VEC_PUSH(self->far->bursts, (burst){out->size, net->now_ms, net->now_ms + delay_ms});
        self->stream.writing_size += out->size;
    } else if (!self->far_host->dark && !net->cut[self->host->number][self->far_host->number]) {
        self->ended = true;
    }
    out->size = 0;
}

void sim_host_send(sim_host *host) {
    for (size_t i = host->ends.count; i-- > 0;) {
        end *self = host->ends.items[i];
        if ((self->stream.flush_asked || self->closing) && self->stream.out.size > 0)
            send_out(self);
        self->stream.flush_asked = false;
        if (self->closing) remove_end(self, false);
    }
}

static uint64_t due_ms(const end *self) {
    if (self->closing || self->host->net->cut[self->far_host->number][self->host->number])
        return UINT64_MAX;
    if (self->bursts.count > 0) return self->bursts.items[0].due_ms;
    return self->ended ? 0 : UINT64_MAX;
}

uint64_t sim_host_due_ms(const sim_host *host) {
    uint64_t first_ms = UINT64_MAX;
    for (size_t i = 0; i < host->ends.count; i++)
        first_ms = hf_min(first_ms, due_ms(host->ends.items[i]));
    return first_ms;
}

static void deliver(end *self) {
    sim_net *net = self->host->net;
    burst *first = self->bursts.items;
    size_t size = first->size;
    if (self->heard && net->delay_bits > 0 && sim_one_in(&net->random, 8))
        size = sim_between(&net->random, 1, size);
    net->report->marks[SIM_MARK_LATE] += net->now_ms - first->sent_ms > 1000;
    first->size -= size;
    if (first->size == 0) memmove(first, first + 1, --self->bursts.count * sizeof *first);
    if (self->far != NULL) self->far->stream.writing_size -= size;
    self->arrived_size += size;
    self->heard = true;
    size_t taken = self->stream.protocol->receive(&self->stream,
                                                  (hf_span){self->bytes.data, self->arrived_size});
    self->arrived_size -= taken;
    self->bytes.size -= taken;
    memmove(self->bytes.data, self->bytes.data + taken, self->bytes.size);
}

bool sim_host_receive(sim_host *host) {
    size_t count = host->ends.count;
    size_t start = count > 0 ? sim_below(&host->net->random, count) : 0;
    for (size_t i = 0; i < count; i++) {
        end *self = host->ends.items[(start + i) % count];
        if (due_ms(self) > host->net->now_ms) continue;
        if (self->bursts.count == 0 || host->listener == NULL) {
            remove_end(self, host->dark);
        } else if (self->accepted) {
            deliver(self);
        } else {
            self->accepted = true;
            self->stream.protocol = host->listener;
            host->listener->accepted(host->listener, &self->stream);
        }
        return true;
    }
    return false;
}

/* Any last part of what is on its way to this end never comes. */
static void lose_bursts(end *self) {
    self->bursts.count = sim_below(&self->host->net->random, self->bursts.count + 1);
}

void sim_host_hang_up(sim_host *host, bool dark) {
    host->listener = NULL;
    host->dark = dark;
    while (host->ends.count > 0) {
        end *self = host->ends.items[0];
        if (self->far != NULL) lose_bursts(self->far);
        remove_end(self, dark);
    }
}

void sim_host_reset(sim_host *host, uint64_t odds) {
    sim_random *random = &host->net->random;
    for (size_t i = 0; i < host->ends.count; i++) {
        end *self = host->ends.items[i];
        /* Earlier, it would pass for a refusal, which proves that no process is there. */
        if (self->far == NULL || !self->heard || !self->far->heard || !sim_one_in(random, odds))
            continue;
        host->net->report->marks[SIM_MARK_RESET]++;
        lose_bursts(self);
        lose_bursts(self->far);
        self->far->ended = true;
        self->ended = sim_one_in(random, 2);
        self->far->far = NULL;
        self->far = NULL;
    }
}
