/* session.c: who may connect, and what goes when they leave. */
#include "broker/queue.h"

bool hf_broker_authenticate(const hf_broker *broker, hf_span user, hf_span password,
                            bool from_loopback) {
    (void)broker;
    return from_loopback && hf_span_is(user, "guest") && hf_span_is(password, "guest");
}

hf_session *hf_session_open(hf_broker *broker, hf_span vhost) {
    if (!hf_span_is(vhost, "/")) return NULL;
    hf_session *session = hf_alloc(sizeof *session);
    session->broker = broker;
    session->vhost = &broker->vhost;
    session->id = ++broker->last_session_id;
    hf_map_add(&broker->sessions, &session->entry, hf_key_of(&session->id));
    return session;
}

void hf_session_close(hf_session *session) {
    hf_queues_dismiss_owned(&session->exclusive_queues);
    hf_map_remove(&session->broker->sessions, &session->entry);
    free(session);
}
