/* delayed.c: the messages that a delayed exchange holds. */
#include <inttypes.h>

#include "admin/json.h"
#include "admin/resources.h"
#include "broker/operations.h"

enum {
    PAGE_SIZE_DEFAULT = 100,
    PAGE_SIZE_MAX = 1000,
    /* A page also ends after looking at so much, whatever the filter let through. */
    SEEN_COUNT_MAX = 10000,
    SEEN_BYTES_MAX = 64 * 1024 * 1024,
};

typedef struct {
    uint64_t from, limit;
    bool filtered;
    hf_span message_id;
    uint64_t seen_count, seen_bytes;
} listing;

/* NULL when the request is answered. */
static hf_exchange *find_exchange(admin_request *request) {
    hf_exchange *exchange = hf_exchange_find(request->session, request->parameters[0]);
    if (exchange == NULL) {
        admin_refuse_missing(request);
    } else if (!hf_exchange_describe(exchange)->delayed) {
        admin_refuse(request, 400, "the exchange is not of type x-delayed-message");
        return NULL;
    }
    return exchange;
}

/* False when the request is answered. */
static bool start_listing(admin_request *request, listing *page) {
    const admin_target *target = &request->target;
    hf_span text;
    if (admin_target_argument(target, "from", &text) && !hf_decimal_parse(text, &page->from)) {
        admin_refuse(request, 400, "from must be an id (got '%.*s')", HF_SPAN_ARG(text));
        return false;
    }
    page->limit = PAGE_SIZE_DEFAULT;
    if (admin_target_argument(target, "limit", &text) &&
        (!hf_decimal_parse(text, &page->limit) || page->limit == 0 ||
         page->limit > PAGE_SIZE_MAX)) {
        admin_refuse(request, 400, "limit must be from 1 to %d (got '%.*s')", PAGE_SIZE_MAX,
                     HF_SPAN_ARG(text));
        return false;
    }
    page->filtered = admin_target_argument(target, "message_id", &page->message_id);
    request->draft = json_array();
    return true;
}

static json_t *describe(const hf_delayed *delayed) {
    json_t *object = json_object();
    json_object_set_new(object, "id", admin_json_count(delayed->id));
    json_object_set_new(object, "due_ms", admin_json_count(delayed->due_ms));
    json_object_set_new(object, "routing_key", admin_json_text(delayed->view.key));
    json_object_set_new(object, "message_id", admin_json_text_or_null(delayed->view.message_id));
    json_object_set_new(object, "payload_bytes", admin_json_count(delayed->body_size));
    return object;
}

/* As hf_delayed_next, for the message that follows the page. */
static hf_status fill_page(admin_request *request, hf_exchange *exchange, listing *page) {
    for (;;) {
        hf_delayed delayed;
        hf_status status = hf_delayed_next(exchange, page->from, &request->waiter, &delayed);
        if (status != HF_DONE) return status;
        page->from = delayed.id;
        if (json_array_size(request->draft) == page->limit || page->seen_count == SEEN_COUNT_MAX ||
            page->seen_bytes >= SEEN_BYTES_MAX) {
            return HF_DONE;
        }
        if (!page->filtered || hf_span_equal(delayed.view.message_id, page->message_id)) {
            json_array_append_new(request->draft, describe(&delayed));
        }
        page->from++;
        page->seen_count++;
        page->seen_bytes += delayed.body_size;
    }
}

void admin_list_delayed(admin_request *request) {
    listing *page = admin_progress(request, sizeof *page);
    if (request->draft == NULL && !start_listing(request, page)) return;
    hf_exchange *exchange = find_exchange(request);
    if (exchange == NULL) return;
    hf_status status = fill_page(request, exchange, page);
    if (status == HF_AGAIN) return;
    if (status == HF_UNREADABLE && page->seen_count == 0) {
        admin_refuse(request, 500,
                     "the first message from id %" PRIu64 " cannot be read: see the log",
                     page->from);
        return;
    }
    json_t *count = admin_json_count(hf_delayed_count(exchange));
    json_t *next = status == HF_EMPTY ? json_null() : admin_json_count(page->from);
    admin_answer_json(request, json_pack("{s:o, s:O, s:o}", "count", count, "items", request->draft,
                                         "next", next));
}

void admin_cancel_delayed(admin_request *request) {
    hf_exchange *exchange = find_exchange(request);
    if (exchange == NULL) return;
    uint64_t id;
    admin_answer_empty(request, 204);
    if (!hf_decimal_parse(request->parameters[1], &id) ||
        hf_delayed_cancel(exchange, id, &request->response.ticket) != HF_DONE) {
        admin_refuse_missing(request);
    }
}
