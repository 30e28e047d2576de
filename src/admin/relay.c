#include "admin/relay.h"

void admin_relay_write_request(const admin_request *request, hf_buf *out) {
    hf_buf_add_str8(out, (hf_span){(const uint8_t *)request->method, strlen(request->method) + 1});
    hf_buf_add_str32(out, request->target.raw);
    hf_buf_add(out, hf_buf_span(&request->content));
}

bool admin_relay_read_request(hf_span bytes, admin_request *request) {
    hf_reader reader = hf_reader_of(bytes);
    hf_span method = hf_read_str8(&reader);
    hf_span target = hf_read_str32(&reader);
    if (reader.failed || method.size == 0 || method.data[method.size - 1] != '\0') return false;
    request->method = (const char *)method.data;
    request->content_type = ADMIN_JSON_TYPE;
    request->logged_in = true;
    admin_target_parse(&request->target, target);
    hf_buf_add(&request->content, hf_read_rest(&reader));
    return true;
}

void admin_relay_write_answer(const admin_response *response, hf_buf *out) {
    hf_buf_add_u16(out, (uint16_t)response->status);
    hf_buf_add(out, hf_buf_span(&response->body));
}

void admin_relay_read_answer(const hf_span *bytes, admin_request *request) {
    hf_reader reader = hf_reader_of(bytes != NULL ? *bytes : (hf_span){0});
    unsigned status = hf_read_u16(&reader);
    if (status < 200 || status > 599) {
        admin_refuse(request, 503, "The leader was lost: a change may or may not have been made");
        return;
    }
    if (reader.left > 0) {
        hf_buf_add(admin_answer_text(request, ADMIN_JSON_TYPE), hf_read_rest(&reader));
    }
    request->response.status = status;
}
