/* api.h: a blocking client of a node's HTTP port. Written by hand, since loading libcurl would cost
 * `holdfast serve` memory and start-up time. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "io/address.h"

typedef struct {
    hf_endpoint endpoint;
    const char *user, *password;
} cli_api;

typedef struct {
    unsigned status; /* 0 when no answer came. */
    bool sent;       /* The node may have got the request. */
    json_t *body;    /* The caller's, or NULL. */
    hf_error fault;  /* For people, unless the status is a success. */
} cli_answer;

/* Reads http://HOST[:PORT][/]. Returns NULL, or what is wrong, as words that follow its name. */
const char *cli_api_parse_url(const char *url, hf_endpoint *endpoint);
/* True for a success. Borrows `body`, which may be NULL. Gives up after `patience_s` of silence. */
bool cli_api_call(const cli_api *api, const char *method, const char *path, const json_t *body,
                  unsigned patience_s, cli_answer *answer);
