#include "cli/settings.h"

#include <ctype.h>

#include "base/log.h"
#include "cli/config_file.h"
#include "cli/secret.h"
#include "cli/values.h"

#define VARIABLE_PREFIX "HOLDFAST_"
#define FIELD(name) offsetof(cli_settings, name)

typedef struct {
    const char *name;
    cli_parser *parse;
    size_t field;
    const char *fallback;           /* NULL for none. */
    const char *placeholder, *help; /* NULL keeps it out of --help. */
} setting;

/* A row is at once a flag, a variable, a line of the file and a line of --help. */
static const setting table[] = {
    {"config", cli_parse_path, FIELD(config), NULL, "FILE", "INI file of settings"},
    {"data-dir", cli_parse_path, FIELD(data_dir), "data", "DIR", "data folder, made if missing"},
    {"bind", cli_parse_host, FIELD(bind), "localhost", "ADDR", "address to listen on"},
    {"amqp-port", cli_parse_port, FIELD(amqp_port), "5672", "PORT", "AMQP 0-9-1 port, or off"},
    {"http-port", cli_parse_port, FIELD(http_port), "15672", "PORT", "HTTP port, or off"},
    {"product", cli_parse_text, FIELD(product), "holdfast", "NAME", "name shown to AMQP clients"},
    {"disk-reserve", cli_parse_reserve, FIELD(disk_reserve), "auto", "SIZE",
     "free room below which publishers wait"},
    {"node-id", cli_parse_node_id, FIELD(node_id), NULL, "ID", "this node's number in a cluster"},
    {"peers", cli_parse_peers, FIELD(peers), NULL, "LIST",
     "every node, this one too: 1=HOST:PORT,2=HOST:PORT,..."},
    {"cluster-secret-file", cli_parse_path, FIELD(secret_file), NULL, "FILE",
     "holds the secret that the nodes share"},
    {.name = "kafka-port", .parse = cli_parse_off},
    {.name = "rocketmq-port", .parse = cli_parse_off},
    {.name = "rocketmq-grpc-port", .parse = cli_parse_off},
};

/* Ignores case, and takes _ for -. */
static const setting *find(const char *name, size_t size) {
    for (const setting *row = table; row < table + HF_COUNT(table); row++) {
        size_t same = 0;
        while (same < size &&
               row->name[same] == (name[same] == '_' ? '-' : tolower((unsigned char)name[same]))) {
            same++;
        }
        if (same == size && row->name[same] == '\0') return row;
    }
    return NULL;
}

/* `spelling` is the setting's name as the user gave it. */
static bool set(cli_settings *settings, const setting *row, hf_span spelling, const char *value,
                hf_error *error) {
    if (value == NULL || value[0] == '\0') {
        return hf_fail(error, HF_ERR_INVALID, "%.*s needs a value", HF_SPAN_ARG(spelling));
    }
    const char *fault = row->parse(value, (char *)settings + row->field);
    return fault == NULL || hf_fail(error, HF_ERR_INVALID, "%.*s %s (got '%s')",
                                    HF_SPAN_ARG(spelling), fault, value);
}

static hf_span before_equals(const char *text) {
    return (hf_span){(const uint8_t *)text, strcspn(text, "=")};
}

static bool apply_flags(cli_settings *settings, char *const *flags, hf_error *error) {
    while (*flags != NULL) {
        const char *flag = *flags++;
        hf_span name = before_equals(flag);
        const setting *row = hf_span_starts_with(name, "--") ? find(flag + 2, name.size - 2) : NULL;
        if (row == NULL) {
            return hf_fail(error, HF_ERR_INVALID, "unknown option '%.*s'; see holdfast --help",
                           HF_SPAN_ARG(name));
        }
        const char *value = flag[name.size] == '=' ? flag + name.size + 1 : NULL;
        if (value == NULL && *flags != NULL && strncmp(*flags, "--", 2) != 0) value = *flags++;
        if (!set(settings, row, name, value, error)) return false;
    }
    return true;
}

/* An unknown variable is no fault: Kubernetes makes some for any service named holdfast. */
static bool apply_variables(cli_settings *settings, char *const *environment, bool warn,
                            hf_error *error) {
    const size_t prefix_size = strlen(VARIABLE_PREFIX);
    for (; *environment != NULL; environment++) {
        const char *variable = *environment;
        hf_span name = before_equals(variable);
        bool empty = strlen(variable) <= name.size + 1;
        if (empty || !hf_span_starts_with(name, VARIABLE_PREFIX)) continue;
        const setting *row = find(variable + prefix_size, name.size - prefix_size);
        if (row != NULL && !set(settings, row, name, variable + name.size + 1, error)) return false;
        if (row == NULL && warn) {
            hf_log(HF_LOG_WARNING, "ignoring %.*s, which is not a setting", HF_SPAN_ARG(name));
        }
    }
    return true;
}

typedef struct {
    cli_settings *settings;
    bool seen[HF_COUNT(table)];
} file_state;

static bool apply_line(void *context, const char *name, const char *value, hf_error *error) {
    file_state *state = context;
    const setting *row = find(name, strlen(name));
    if (row == NULL) return hf_fail(error, HF_ERR_INVALID, "unknown setting '%s'", name);
    if (strcmp(row->name, "config") == 0) {
        return hf_fail(error, HF_ERR_INVALID, "one configuration file cannot name another");
    }
    if (state->seen[row - table]) return hf_fail(error, HF_ERR_INVALID, "%s is set twice", name);
    state->seen[row - table] = true;
    return set(state->settings, row, hf_span_of(name), value, error);
}

static bool apply_all(cli_settings *settings, char *const *flags, char *const *environment,
                      hf_error *error) {
    *settings = (cli_settings){0};
    for (const setting *row = table; row < table + HF_COUNT(table); row++) {
        if (row->fallback == NULL) continue;
        HF_ASSERT(set(settings, row, hf_span_of(row->name), row->fallback, error));
    }
    /* Variables and flags go first to name the file, and again to beat it. */
    if (!apply_variables(settings, environment, true, error)) return false;
    if (!apply_flags(settings, flags, error)) return false;
    if (settings->config == NULL) return true;
    file_state state = {.settings = settings};
    return cli_config_read(settings->config, apply_line, &state, error) &&
           apply_variables(settings, environment, false, error) &&
           apply_flags(settings, flags, error);
}

const hf_node_address *cli_settings_own_address(const cli_settings *settings) {
    for (size_t i = 0; i < settings->peers.count; i++) {
        if (settings->peers.items[i].id == settings->node_id) return &settings->peers.items[i];
    }
    return NULL;
}

static bool complete_cluster(cli_settings *settings, hf_error *error) {
    bool has_id = settings->node_id != 0;
    bool has_peers = settings->peers.count > 0;
    bool has_secret = settings->secret_file != NULL;
    if (!has_id && !has_peers && !has_secret) return true;
    if (!has_id || !has_peers || !has_secret) {
        return hf_fail(error, HF_ERR_INVALID, "a node of a cluster also needs%s%s%s",
                       has_id ? "" : " --node-id", has_peers ? "" : " --peers",
                       has_secret ? "" : " --cluster-secret-file");
    }
    if (cli_settings_own_address(settings) == NULL) {
        return hf_fail(error, HF_ERR_INVALID, "--peers must name this node too, as %u=HOST:PORT",
                       settings->node_id);
    }
    return cli_secret_read(settings->secret_file, &settings->secret, error);
}

bool cli_settings_load(cli_settings *settings, char *const *flags, char *const *environment,
                       hf_error *error) {
    return apply_all(settings, flags, environment, error) && complete_cluster(settings, error);
}

void cli_settings_free(cli_settings *settings) {
    free(settings->secret_file);
    hf_buf_free(&settings->secret);
    free(settings->config);
    free(settings->data_dir);
    free(settings->bind);
    free(settings->product);
}

void cli_settings_describe(FILE *out) {
    for (const setting *row = table; row < table + HF_COUNT(table); row++) {
        if (row->help == NULL) continue;
        int width = 25 - (int)strlen(row->name);
        fprintf(out, "  --%s %-*s%s", row->name, width, row->placeholder, row->help);
        if (row->fallback != NULL) fprintf(out, " (default: %s)", row->fallback);
        fputc('\n', out);
    }
    fputs("\nEach setting is also a variable, such as " VARIABLE_PREFIX
          "DATA_DIR, and a line of the\n"
          "file, such as \"data-dir = DIR\". Flags beat variables, which beat the file.\n",
          out);
}
