#include "sim/life/building.h"

#include "sim/life/life.h"

static hf_buf *start_arguments(const sim_actor *actor) {
    actor->life->scratch.size = 0;
    return &actor->life->scratch;
}

static hf_queue *declare_queue(sim_actor *actor, const char *name, const hf_buf *arguments) {
    hf_queue_spec spec = {
        .name = hf_span_of(name), .durable = true, .arguments = hf_buf_span(arguments)};
    hf_queue *queue = NULL;
    hf_status status = hf_queue_find(actor->session, spec.name, &actor->waiter, &queue);
    if (status == HF_NOT_FOUND) hf_queue_create(actor->session, &spec, &actor->waiter);
    if (status != HF_DONE) return NULL;
    hf_queue_touch(queue);
    return queue;
}

/* A fanout, with `queue` bound to it. */
static bool declare_exchange(sim_actor *actor, const hf_exchange_spec *spec, hf_queue *queue) {
    hf_binding_spec binding = {.source = hf_exchange_find(actor->session, spec->name),
                               .queue = queue};
    if (binding.source == NULL) hf_exchange_create(actor->session, spec, &actor->waiter);
    return binding.source != NULL && hf_bind(&binding, &actor->waiter) == HF_DONE;
}

static bool build_target(sim_actor *actor, const sim_line *line) {
    hf_buf *arguments = start_arguments(actor);
    if (line->design.target == SIM_BOUNDED) {
        sim_add_number(arguments, "x-", "max-length", SIM_TARGET_LENGTH);
        sim_add_text(arguments, "x-", "overflow", "reject-publish");
    } else if (line->design.target == SIM_CYCLIC) {
        sim_add_number(arguments, "x-", "message-ttl", line->design.target_ttl_ms);
        sim_add_text(arguments, "x-", "dead-letter-exchange", "");
        sim_add_text(arguments, "x-", "dead-letter-routing-key", line->names[SIM_MAIN]);
    }
    hf_queue *target = declare_queue(actor, line->names[SIM_TARGET], arguments);
    hf_exchange_spec spec = {.name = hf_span_of(line->dead_letter_exchange),
                             .type = HF_EXCHANGE_FANOUT,
                             .durable = true};
    return target != NULL && declare_exchange(actor, &spec, target);
}

static bool build_main(sim_actor *actor, sim_line *line) {
    const sim_design *design = &line->design;
    hf_buf *arguments = start_arguments(actor);
    sim_design_write(design, design->declared, "x-", line->dead_letter_exchange, arguments);
    if (design->quorum) sim_add_text(arguments, "x-", "queue-type", "quorum");
    hf_queue *queue = declare_queue(actor, line->names[SIM_MAIN], arguments);
    if (queue == NULL) return false;
    sim_line_use(line);
    if (design->entrance == SIM_DIRECT) return true;
    bool gated = design->entrance == SIM_GATED;
    arguments = start_arguments(actor);
    if (gated) sim_add_number(arguments, "x-", "cache-ttl", design->window_ms);
    hf_exchange_spec spec = {.name = hf_span_of(line->entrance),
                             .type = gated ? HF_EXCHANGE_DEDUPLICATING : HF_EXCHANGE_FANOUT,
                             .durable = true,
                             .delayed = !gated,
                             .arguments = hf_buf_span(arguments)};
    return declare_exchange(actor, &spec, queue);
}

bool sim_build_line(sim_actor *actor, sim_line *line) {
    if (sim_design_allows(&line->design, SIM_DEAD_LETTER) && !build_target(actor, line))
        return false;
    if (!build_main(actor, line)) return false;
    line->built = true;
    return true;
}

bool sim_build_stream(sim_actor *actor) {
    hf_buf *arguments = start_arguments(actor);
    sim_stream_write_arguments(&actor->life->stream, arguments);
    return declare_queue(actor, SIM_STREAM, arguments) != NULL;
}

hf_binding_spec sim_target_binding(sim_actor *actor, const sim_line *line) {
    return (hf_binding_spec){
        .source = hf_exchange_find(actor->session, hf_span_of(line->dead_letter_exchange)),
        .queue = sim_actor_find(actor, line->names[SIM_TARGET])};
}
