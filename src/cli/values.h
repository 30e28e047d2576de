/* values.h: the kinds of value that a setting can have. Each parser fills `field` and returns NULL,
 * or returns what is wrong with `text`, as words that follow the setting's name. */
#pragma once

typedef const char *cli_parser(const char *text, void *field);

cli_parser cli_parse_text;    /* char *, to be freed: at most 255 bytes. */
cli_parser cli_parse_path;    /* char *, to be freed. */
cli_parser cli_parse_host;    /* char *, to be freed: an IPv6 address may be in brackets. */
cli_parser cli_parse_port;    /* uint16_t, or CLI_PORT_OFF. */
cli_parser cli_parse_reserve; /* uint64_t bytes, or CLI_RESERVE_AUTO. */
cli_parser cli_parse_node_id; /* uint16_t. */
cli_parser cli_parse_member;  /* hf_node_address, from ID=HOST:PORT. */
cli_parser cli_parse_peers;   /* cli_peers, from members with commas between them. */

/* For a port of a protocol that this version does not speak. It fills nothing. */
cli_parser cli_parse_off;
