#include "cli/api.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

#include "admin/json.h"

#define SCHEME "http://"
#define ANSWER_SIZE_MAX HF_MIB
#define READ_SIZE (16 * HF_KIB)

const char *cli_api_parse_url(const char *url, hf_endpoint *endpoint) {
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) == 0) url += strlen(SCHEME);
    size_t size = strcspn(url, "/@");
    if (size == 0 || url[size + strspn(url + size, "/")] != '\0') {
        return "must be " SCHEME "HOST:PORT, with no login or path";
    }
    bool has_port = url[size - 1] != ']' && memchr(url, ':', size) != NULL;
    hf_buf authority = {0};
    hf_buf_printf(&authority, "%.*s%s", (int)size, url, has_port ? "" : ":15672");
    const char *fault = hf_endpoint_parse(hf_buf_span(&authority), endpoint);
    hf_buf_free(&authority);
    return fault;
}

static void add_authority(const hf_endpoint *endpoint, hf_buf *out) {
    bool bracketed = strchr(endpoint->host, ':') != NULL;
    hf_buf_printf(out, "%s%s%s:%u", bracketed ? "[" : "", endpoint->host, bracketed ? "]" : "",
                  endpoint->port);
}

/* HTTP/1.0, so that the answer is not chunked, and ends with the connection. */
static void write_request(const cli_api *api, const char *method, const char *path,
                          const json_t *body, hf_buf *out) {
    hf_buf login = {0}, content = {0};
    hf_buf_printf(&login, "%s:%s", api->user, api->password);
    if (body != NULL) admin_json_write(body, &content);
    hf_buf_printf(out, "%s %s HTTP/1.0\r\nHost: ", method, path);
    add_authority(&api->endpoint, out);
    hf_buf_printf(out, "\r\nAuthorization: Basic ");
    uint8_t *room = hf_buf_reserve(out, 2 * login.size + 4);
    out->size += (size_t)EVP_EncodeBlock(room, login.data, (int)login.size);
    hf_buf_printf(out, "\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                  content.size);
    hf_buf_add(out, hf_buf_span(&content));
    hf_buf_free(&login);
    hf_buf_free(&content);
}

static const char *cause_of(int number) {
    return strerror(number == EAGAIN || number == EINPROGRESS ? ETIMEDOUT : number);
}

/* -1 with a `*cause` on failure. */
static int connect_to(const hf_endpoint *endpoint, unsigned patience_s, const char **cause) {
    struct addrinfo *addresses = NULL;
    int status = hf_address_resolve(endpoint->host, endpoint->port, 0, &addresses);
    if (status != 0) {
        *cause = gai_strerror(status);
        return -1;
    }
    const struct timeval patience = {.tv_sec = patience_s};
    int descriptor = -1;
    for (const struct addrinfo *at = addresses; at != NULL; at = at->ai_next) {
        descriptor = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (descriptor >= 0 &&
            setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
            setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
            connect(descriptor, at->ai_addr, at->ai_addrlen) == 0) {
            break;
        }
        *cause = cause_of(errno);
        if (descriptor >= 0) close(descriptor);
        descriptor = -1;
    }
    freeaddrinfo(addresses);
    return descriptor;
}

/* Returns NULL, or what went wrong. */
static const char *exchange(int descriptor, hf_span request, hf_buf *reply) {
    for (size_t sent = 0; sent < request.size;) {
        ssize_t size = send(descriptor, request.data + sent, request.size - sent, MSG_NOSIGNAL);
        if (size < 0) return cause_of(errno);
        sent += (size_t)size;
    }
    while (reply->size < ANSWER_SIZE_MAX) {
        ssize_t size = recv(descriptor, hf_buf_reserve(reply, READ_SIZE), READ_SIZE, 0);
        if (size < 0 && errno == EINTR) continue;
        if (size < 0) return cause_of(errno);
        if (size == 0) return reply->size > 0 ? NULL : "it closed the connection";
        reply->size += (size_t)size;
    }
    return "its answer is too large";
}

static const char *read_reply(hf_buf *reply, cli_answer *answer) {
    hf_buf_add_u8(reply, '\0');
    const char *text = (const char *)reply->data;
    const char *content = strstr(text, "\r\n\r\n");
    if (!hf_span_starts_with(hf_buf_span(reply), "HTTP/1.") || content == NULL) {
        return "it does not speak HTTP; is that the HTTP port?";
    }
    answer->status = (unsigned)strtoul(text + strlen("HTTP/1.1"), NULL, 10);
    answer->body = json_loads(content, 0, NULL);
    const char *reason = json_string_value(json_object_get(answer->body, "reason"));
    if (answer->status == 401)
        reason = "the login was refused; guest can log in only from loopback";
    if (reason != NULL) {
        hf_error_set(&answer->fault, HF_ERR_INVALID, "%s", reason);
    } else {
        hf_error_set(&answer->fault, HF_ERR_INVALID, "HTTP status %u", answer->status);
    }
    return NULL;
}

bool cli_api_call(const cli_api *api, const char *method, const char *path, const json_t *body,
                  unsigned patience_s, cli_answer *answer) {
    *answer = (cli_answer){0};
    hf_buf request = {0}, reply = {0};
    const char *cause = NULL;
    int descriptor = connect_to(&api->endpoint, patience_s, &cause);
    if (descriptor >= 0) {
        answer->sent = true;
        write_request(api, method, path, body, &request);
        cause = exchange(descriptor, hf_buf_span(&request), &reply);
        if (cause == NULL) cause = read_reply(&reply, answer);
        close(descriptor);
    }
    if (cause != NULL) {
        hf_buf authority = {0};
        add_authority(&api->endpoint, &authority);
        hf_error_set(&answer->fault, HF_ERR_IO, "no answer from %.*s: %s",
                     HF_SPAN_ARG(hf_buf_span(&authority)), cause);
        hf_buf_free(&authority);
    }
    hf_buf_free(&request);
    hf_buf_free(&reply);
    return answer->status / 100 == 2;
}
