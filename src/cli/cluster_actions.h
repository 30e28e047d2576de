/* cluster_actions.h: what each command of `holdfast cluster` does. */
#pragma once

#include "cli/api.h"
#include "cluster/node.h"

typedef enum {
    CLI_EXIT_DONE,
    CLI_EXIT_FAILED,
    CLI_EXIT_USAGE,
    CLI_EXIT_PENDING, /* The node is not ready, or the outcome is not known. */
} cli_exit;

typedef struct {
    cli_api api;
    hf_node_address member; /* As much of it as the command names. */
    const char *data_dir;
    unsigned timeout_s;
    bool json, no_wait;
} cli_order;

/* Results go to stdout, and progress to stderr. `error` has a text if something is to be said. */
typedef cli_exit cli_action(const cli_order *order, hf_error *error);

cli_action cli_cluster_status, cli_cluster_add, cli_cluster_remove, cli_cluster_transfer,
    cli_cluster_recover;
