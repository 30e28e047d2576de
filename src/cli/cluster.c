#include "cli/cluster.h"

#include <getopt.h>

#include "cli/cluster_actions.h"
#include "cli/values.h"

enum {
    DEFAULT_TIMEOUT_S = 30,
    TIMEOUT_MAX_S = 1000000,
};

static const char help[] =
    "Usage: holdfast cluster status\n"
    "       holdfast cluster add ID=HOST:PORT [--no-wait]\n"
    "       holdfast cluster remove ID\n"
    "       holdfast cluster transfer-leader [ID]\n"
    "       holdfast cluster recover --data-dir DIR --accept-data-loss\n"
    "\n"
    "  status           show the members, as the node that is asked sees them\n"
    "  add              add a node, and wait until it has caught up and votes\n"
    "  remove           remove a node, which hands leadership over first if it leads\n"
    "  transfer-leader  make that node the leader, or else the voter that is furthest\n"
    "  recover          after the loss of a majority, make a stopped survivor's folder\n"
    "                   a single node's; what only the lost nodes had is gone for good\n"
    "\n"
    "Options of all but recover:\n"
    "  --url URL          any member's HTTP port (HOLDFAST_URL; default: http://127.0.0.1:15672)\n"
    "  --user NAME        (HOLDFAST_USER; default: guest)\n"
    "  --password TEXT    (HOLDFAST_PASSWORD; default: guest)\n"
    "  --timeout SECONDS  give up after so long with no progress (default: 30)\n"
    "  --json             print the cluster's status as JSON, in place of the text\n"
    "\n"
    "Exit status:\n"
    "  0  done; for status, the node is ready\n"
    "  1  refused, or the node gave no answer\n"
    "  2  bad arguments\n"
    "  3  gave up waiting, and a change may still happen; for status, the node is not ready\n";

typedef enum {
    URL,
    USER,
    PASSWORD,
    TIMEOUT,
    JSON,
    NO_WAIT,
    DATA_DIR,
    ACCEPT_DATA_LOSS,
    OPTION_COUNT,
} option_id;

static const struct option options[OPTION_COUNT + 1] = {
    [URL] = {"url", required_argument, NULL, URL},
    [USER] = {"user", required_argument, NULL, USER},
    [PASSWORD] = {"password", required_argument, NULL, PASSWORD},
    [TIMEOUT] = {"timeout", required_argument, NULL, TIMEOUT},
    [JSON] = {"json", no_argument, NULL, JSON},
    [NO_WAIT] = {"no-wait", no_argument, NULL, NO_WAIT},
    [DATA_DIR] = {"data-dir", required_argument, NULL, DATA_DIR},
    [ACCEPT_DATA_LOSS] = {"accept-data-loss", no_argument, NULL, ACCEPT_DATA_LOSS},
};

enum {
    ONLINE = 1 << URL | 1 << USER | 1 << PASSWORD | 1 << TIMEOUT | 1 << JSON,
    OFFLINE = 1 << DATA_DIR | 1 << ACCEPT_DATA_LOSS,
};

typedef struct {
    const char *name;
    cli_action *run;
    cli_parser *parse_operand; /* Into the order's member, which starts with its id. */
    const char *operand;       /* Its name, if it is required. */
    unsigned options;
} command;

static const command commands[] = {
    {"status", cli_cluster_status, NULL, NULL, ONLINE},
    {"add", cli_cluster_add, cli_parse_member, "ID=HOST:PORT", ONLINE | 1 << NO_WAIT},
    {"remove", cli_cluster_remove, cli_parse_node_id, "ID", ONLINE},
    {"transfer-leader", cli_cluster_transfer, cli_parse_node_id, NULL, ONLINE},
    {"recover", cli_cluster_recover, NULL, NULL, OFFLINE},
};
_Static_assert(offsetof(hf_node_address, id) == 0, "an id is parsed into a member");

/* `given` gets each option's value, or "" for one that has none. The operands end up from optind.
 */
static bool read_options(int argc, char **argv, const char **given, hf_error *error) {
    opterr = 0;
    for (int id; (id = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        const char *word = argv[optind - 1];
        if (id == ':') return hf_fail(error, HF_ERR_INVALID, "%s needs a value", word);
        if (id == '?' && optopt >= OPTION_COUNT) {
            return hf_fail(error, HF_ERR_INVALID, "unknown option '-%c'", optopt);
        }
        if (id == '?') {
            return hf_fail(error, HF_ERR_INVALID, "unknown option '%.*s'", (int)strcspn(word, "="),
                           word);
        }
        given[id] = options[id].has_arg ? optarg : "";
    }
    return true;
}

static const command *find_command(const char *name, hf_error *error) {
    for (size_t i = 0; name != NULL && i < HF_COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) return &commands[i];
    }
    if (name == NULL) {
        hf_error_set(error, HF_ERR_INVALID, "name a command");
    } else {
        hf_error_set(error, HF_ERR_INVALID, "unknown command '%s'", name);
    }
    return NULL;
}

static bool read_operands(const command *chosen, char **operands, cli_order *order,
                          hf_error *error) {
    if (chosen->parse_operand != NULL && *operands != NULL) {
        const char *fault = chosen->parse_operand(*operands, &order->member);
        if (fault != NULL) return hf_fail(error, HF_ERR_INVALID, "'%s' %s", *operands, fault);
        operands++;
    } else if (chosen->operand != NULL) {
        return hf_fail(error, HF_ERR_INVALID, "%s needs %s", chosen->name, chosen->operand);
    }
    return *operands == NULL ||
           hf_fail(error, HF_ERR_INVALID, "unexpected argument '%s'", *operands);
}

static const char *first_of(const char *flag, const char *variable, const char *fallback) {
    const char *value = getenv(variable);
    return flag != NULL ? flag : value != NULL && value[0] != '\0' ? value : fallback;
}

static bool read_online(const char *const *given, cli_order *order, hf_error *error) {
    uint64_t timeout_s = DEFAULT_TIMEOUT_S;
    if (given[TIMEOUT] != NULL && (!hf_decimal_parse(hf_span_of(given[TIMEOUT]), &timeout_s) ||
                                   timeout_s < 1 || timeout_s > TIMEOUT_MAX_S)) {
        return hf_fail(error, HF_ERR_INVALID, "--timeout must be a number of seconds from 1 to %d",
                       TIMEOUT_MAX_S);
    }
    order->timeout_s = (unsigned)timeout_s;
    order->json = given[JSON] != NULL;
    order->no_wait = given[NO_WAIT] != NULL;
    order->api.user = first_of(given[USER], "HOLDFAST_USER", "guest");
    order->api.password = first_of(given[PASSWORD], "HOLDFAST_PASSWORD", "guest");
    const char *url = first_of(given[URL], "HOLDFAST_URL", "http://127.0.0.1:15672");
    const char *fault = cli_api_parse_url(url, &order->api.endpoint);
    return fault == NULL || hf_fail(error, HF_ERR_INVALID, "the URL %s", fault);
}

static bool read_offline(const char *const *given, cli_order *order, hf_error *error) {
    order->data_dir = given[DATA_DIR];
    if (order->data_dir == NULL || order->data_dir[0] == '\0') {
        return hf_fail(error, HF_ERR_INVALID, "recover needs --data-dir DIR");
    }
    return given[ACCEPT_DATA_LOSS] != NULL ||
           hf_fail(error, HF_ERR_INVALID,
                   "recover loses confirmed messages that only the other nodes had; if those "
                   "nodes are gone for good, add --accept-data-loss");
}

static const command *parse(int argc, char **argv, cli_order *order, hf_error *error) {
    const char *given[OPTION_COUNT] = {0};
    if (!read_options(argc, argv, given, error)) return NULL;
    const command *chosen = find_command(argv[optind], error);
    if (chosen == NULL || !read_operands(chosen, argv + optind + 1, order, error)) return NULL;
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (given[id] == NULL || (chosen->options & 1U << id) != 0) continue;
        hf_error_set(error, HF_ERR_INVALID, "%s takes no --%s", chosen->name, options[id].name);
        return NULL;
    }
    return (chosen->options == OFFLINE ? read_offline : read_online)(given, order, error) ? chosen
                                                                                          : NULL;
}

int cli_cluster_main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") != 0 && strcmp(argv[i], "-h") != 0) continue;
        fputs(help, stdout);
        return CLI_EXIT_DONE;
    }
    cli_order order = {0};
    hf_error error = {0};
    const command *chosen = parse(argc, argv, &order, &error);
    if (chosen == NULL) {
        fprintf(stderr, "holdfast cluster: %s; see holdfast cluster --help\n", error.text);
        return CLI_EXIT_USAGE;
    }
    cli_exit status = chosen->run(&order, &error);
    if (error.code != HF_OK) fprintf(stderr, "holdfast cluster %s: %s\n", chosen->name, error.text);
    return (int)status;
}
