#include "cli/config_file.h"

#include <errno.h>
#include <ini.h>
#include <stdio.h>

#define BLANKS " \t\r\n"
#define NO_BREAK_SPACE "\xc2\xa0"

typedef struct {
    FILE *file;
    char *line;
    size_t line_capacity;
    int line_number;
    cli_config_visit *visit;
    void *context;
    hf_error fault; /* Of the current line. */
} config_reader;

/* Cuts a comment and the blanks around what is left. A # or ; inside a word or quotes is text. */
static char *bare(char *line) {
    line += strspn(line, BLANKS);
    size_t size = 0;
    for (char quote = '\0'; line[size] != '\0'; size++) {
        char next = line[size];
        bool starts_word = size == 0 || strchr(" \t=", line[size - 1]) != NULL;
        if (quote != '\0') {
            if (next == quote) quote = '\0';
        } else if (starts_word && (next == '"' || next == '\'')) {
            quote = next;
        } else if (starts_word && (next == '#' || next == ';')) {
            break;
        }
    }
    while (size > 0 && strchr(BLANKS, line[size - 1]) != NULL) size--;
    line[size] = '\0';
    return line;
}

static bool take_line(config_reader *reader, size_t size, char *out, size_t out_size) {
    char *line = reader->line;
    if (strlen(line) < size) {
        return hf_fail(&reader->fault, HF_ERR_INVALID, "not UTF-8 text; save the file as UTF-8");
    }
    const char *carriage_return = strchr(line, '\r');
    if (carriage_return != NULL && carriage_return[strspn(carriage_return, BLANKS)] != '\0') {
        return hf_fail(&reader->fault, HF_ERR_INVALID, "lines must end with LF or CRLF, not CR");
    }
    if (hf_span_starts_with(hf_span_of(line), CLI_BYTE_ORDER_MARK))
        line += strlen(CLI_BYTE_ORDER_MARK);
    /* Text copied from a web page has these; before a path, one would name another folder. */
    for (char *space; (space = strstr(line, NO_BREAK_SPACE)) != NULL;) {
        memmove(space, space + 1, strlen(space));
        *space = ' ';
    }
    line = bare(line);
    size_t size_max = out_size - sizeof "\r\n";
    if (strlen(line) > size_max) {
        return hf_fail(&reader->fault, HF_ERR_INVALID,
                       "longer than %zu bytes; give this setting as a flag or variable", size_max);
    }
    snprintf(out, out_size, "%s\n", line);
    return true;
}

/* Left to itself, inih would split a long line in two, join an indented line to the one before,
 * and keep a # comment as part of the value. */
static char *next_line(char *out, int out_size, void *context) {
    config_reader *reader = context;
    if (reader->fault.code != HF_OK) return NULL;
    ssize_t size = getline(&reader->line, &reader->line_capacity, reader->file);
    if (size < 0) return NULL;
    reader->line_number++;
    return take_line(reader, (size_t)size, out, (size_t)out_size) ? out : NULL;
}

static int on_setting(void *context, const char *section, const char *name, const char *value) {
    config_reader *reader = context;
    if (section[0] != '\0' && strcasecmp(section, "holdfast") != 0) {
        return hf_fail(&reader->fault, HF_ERR_INVALID,
                       "'%s' is in the unknown section [%s]; use [holdfast] or none", name,
                       section);
    }
    if (value[0] != '"' && value[0] != '\'') {
        return reader->visit(reader->context, name, value, &reader->fault);
    }
    size_t size = strlen(value);
    if (strchr(value + 1, value[0]) != value + size - 1) {
        return hf_fail(&reader->fault, HF_ERR_INVALID,
                       "the value %s must end at its closing quote, and hold no ' ;'", value);
    }
    char unquoted[INI_MAX_LINE];
    snprintf(unquoted, sizeof unquoted, "%.*s", (int)size - 2, value + 1);
    return reader->visit(reader->context, name, unquoted, &reader->fault);
}

bool cli_config_read(const char *path, cli_config_visit *visit, void *context, hf_error *error) {
    config_reader reader = {.file = fopen(path, "re"), .visit = visit, .context = context};
    int bad_line =
        reader.file != NULL ? ini_parse_stream(next_line, &reader, on_setting, &reader) : 0;
    bool unreadable = reader.file == NULL || ferror(reader.file);
    int number = errno;
    if (reader.file != NULL) fclose(reader.file);
    free(reader.line);

    if (unreadable) return hf_fail(error, HF_ERR_IO, "cannot read %s: %s", path, strerror(number));
    /* inih reads on after a line that it cannot split, so that one may be the first fault. */
    if (bad_line != 0 && (reader.fault.code == HF_OK || bad_line < reader.line_number)) {
        return hf_fail(error, HF_ERR_INVALID, "%s:%d: expected NAME = VALUE", path, bad_line);
    }
    return reader.fault.code == HF_OK ||
           hf_fail(error, HF_ERR_INVALID, "%s:%d: %s", path, reader.line_number, reader.fault.text);
}
