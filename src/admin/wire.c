#include "admin/wire.h"

#include "io/address.h"

static const char *header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

uint64_t admin_declared_size(struct MHD_Connection *connection) {
    const char *size = header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return size == NULL ? 0 : strtoull(size, NULL, 10);
}

bool admin_awaits_leave(struct MHD_Connection *connection) {
    return header(connection, MHD_HTTP_HEADER_EXPECT) != NULL;
}

static bool logged_in(const hf_broker *broker, struct MHD_Connection *connection) {
    const struct sockaddr *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    char *password = NULL;
    char *user = MHD_basic_auth_get_username_password(connection, &password);
    bool known = user != NULL && password != NULL &&
                 hf_broker_authenticate(broker, hf_span_of(user), hf_span_of(password),
                                        hf_address_is_loopback(peer));
    MHD_free(user);
    MHD_free(password);
    return known;
}

void admin_read_headers(struct MHD_Connection *connection, admin_request *request) {
    request->content_type = header(connection, MHD_HTTP_HEADER_CONTENT_TYPE);
    request->origin = header(connection, MHD_HTTP_HEADER_ORIGIN);
    request->host = header(connection, MHD_HTTP_HEADER_HOST);
    request->logged_in = logged_in(hf_node_broker(request->node), connection);
}

enum MHD_Result admin_send(struct MHD_Connection *connection, const admin_response *response) {
    struct MHD_Response *sent = MHD_create_response_from_buffer(
        response->body.size, response->body.data, MHD_RESPMEM_MUST_COPY);
    if (sent == NULL) return MHD_NO;
    if (response->content_type != NULL) {
        MHD_add_response_header(sent, MHD_HTTP_HEADER_CONTENT_TYPE, response->content_type);
    }
    MHD_add_response_header(sent, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(sent, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
    if (response->header_name != NULL) {
        MHD_add_response_header(sent, response->header_name, response->header_value);
    }
    enum MHD_Result result = MHD_queue_response(connection, response->status, sent);
    MHD_destroy_response(sent);
    return result;
}
