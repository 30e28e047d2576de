/* settings.h: what `holdfast serve` is told, by flags, variables and the configuration file. */
#pragma once

#include <stdio.h>

#include "cluster/node.h"

#define CLI_PORT_OFF 0
#define CLI_RESERVE_AUTO UINT64_MAX

typedef struct {
    size_t count;
    hf_node_address items[HF_MEMBERS_MAX];
} cli_peers;

typedef struct {
    char *config; /* NULL when there is no file. */
    char *data_dir, *bind, *product;
    uint16_t amqp_port, http_port;
    uint64_t disk_reserve;

    uint16_t node_id; /* 0 for a single node, which has none of the rest. */
    cli_peers peers;
    char *secret_file;
    hf_buf secret;
} cli_settings;

/* Flags beat variables, which beat the file. Both lists end with NULL, and `flags` starts after
 * the word "serve". Call cli_settings_free whatever it returns. */
bool cli_settings_load(cli_settings *settings, char *const *flags, char *const *environment,
                       hf_error *error);
void cli_settings_free(cli_settings *settings);

/* This node's entry among the peers, or NULL. */
const hf_node_address *cli_settings_own_address(const cli_settings *settings);

/* Lists the settings, for --help. */
void cli_settings_describe(FILE *out);
