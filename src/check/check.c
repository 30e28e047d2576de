#include "check/check.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "check/inspection.h"
#include "io/folder.h"

enum {
    EXIT_CLEAN,
    EXIT_DAMAGED,
    EXIT_USAGE,
    EXIT_UNFINISHED,
};

static const char help[] =
    "Usage: holdfast check DIR [--salvage NEW_DIR]\n"
    "\n"
    "Verifies the data folder DIR, which no broker may be using, and never changes it.\n"
    "\n"
    "  --salvage NEW_DIR  also copy all that is intact into NEW_DIR, which must be\n"
    "                     missing or empty, and outside DIR\n"
    "\n"
    "Exit status:\n"
    "  0  DIR is sound; with --salvage, NEW_DIR is complete and nothing was lost\n"
    "  1  DIR is damaged; with --salvage, NEW_DIR is complete, but something is or may be lost\n"
    "  2  bad arguments\n"
    "  3  the check or the salvage was refused or could not finish\n";

typedef struct {
    const char *folder, *target;
    bool help;
} arguments;

static bool parse(int argc, char **argv, arguments *parsed, hf_error *error) {
    static const char option[] = "--salvage=";
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            parsed->help = true;
            return true;
        }
        if (parsed->target == NULL && strcmp(word, "--salvage") == 0) {
            parsed->target = i + 1 < argc && argv[i + 1][0] != '-' ? argv[++i] : "";
        } else if (parsed->target == NULL && hf_span_starts_with(hf_span_of(word), option)) {
            parsed->target = word + strlen(option);
        } else if (parsed->folder == NULL && word[0] != '-') {
            parsed->folder = word;
        } else {
            return hf_fail(error, HF_ERR_INVALID, "unexpected argument '%s'", word);
        }
    }
    if (parsed->target != NULL && parsed->target[0] == '\0') {
        return hf_fail(error, HF_ERR_INVALID, "--salvage needs a folder");
    }
    return parsed->folder != NULL || hf_fail(error, HF_ERR_INVALID, "name a data folder");
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether the existing `path` is `folder` or below it. By inode, which sees through links. */
static bool is_within(const char *path, const struct stat *folder) {
    hf_buf up = {0};
    hf_buf_printf(&up, "%s", path);
    struct stat below = {0};
    bool within = false;
    for (struct stat at; !within; below = at) {
        *hf_buf_reserve(&up, 1) = '\0';
        if (stat((const char *)up.data, &at) != 0 || same_file(&at, &below)) break;
        within = same_file(&at, folder);
        hf_buf_printf(&up, "/..");
    }
    hf_buf_free(&up);
    return within;
}

/* Decides before anything is made: even a folder on the way to the target must not be made in the
 * source. */
static bool stays_outside(const char *target, const char *folder, hf_error *error) {
    struct stat source;
    if (stat(folder, &source) != 0) return hf_fail(error, HF_ERR_IO, "%s", strerror(errno));
    char existing[PATH_MAX];
    snprintf(existing, sizeof existing, "%s%s", target[0] == '/' ? "" : "./", target);
    struct stat status;
    for (char *last; stat(existing, &status) != 0 && (last = strrchr(existing, '/')) != NULL;) {
        if (strcmp(last, "/..") == 0) {
            return hf_fail(error, HF_ERR_INVALID, "%s goes up from a missing folder", target);
        }
        last[last == existing && last[1] != '\0'] = '\0';
    }
    return !is_within(existing, &source) ||
           hf_fail(error, HF_ERR_INVALID, "%s is inside the data folder", target);
}

static void count_name(void *context, const char *name) {
    /* A new file system has this one. */
    *(size_t *)context += strcmp(name, "lost+found") != 0;
}

static bool is_empty(hf_disk *disk, hf_error *error) {
    size_t count = 0;
    return disk->list(disk, count_name, &count, error) &&
           (count == 0 || hf_fail(error, HF_ERR_INVALID, "%s is not empty", hf_folder_path(disk)));
}

/* The target is made only once the source has proved to be a data folder. */
static bool inspect(hf_disk *disk, const char *target_path, check_report *report, hf_error *error) {
    hf_disk_space space;
    if (!disk->space(disk, &space, error)) return false;
    check_inspection inspection;
    hf_disk *target = NULL;
    bool ok = check_inspection_start(&inspection, disk, hf_store_default_sizes(space.total), stdout,
                                     error);
    if (ok && target_path != NULL) {
        target = hf_folder_open(target_path, HF_FOLDER_CREATE, error);
        ok = target != NULL && is_empty(target, error);
    }
    bool writing = ok && target != NULL;
    ok = ok && check_inspection_finish(&inspection, target, error);
    if (writing) {
        printf(ok ? "salvaged: %s is ready to serve\n" : "unfinished: %s is of no use; remove it\n",
               hf_folder_path(target));
    }
    *report = inspection.report;
    check_inspection_free(&inspection);
    hf_folder_close(target);
    return ok;
}

static int run(const arguments *parsed) {
    hf_error error;
    check_report report = {0};
    hf_disk *disk = hf_folder_open(parsed->folder, 0, &error);
    bool ok = disk != NULL &&
              (parsed->target == NULL || stays_outside(parsed->target, parsed->folder, &error)) &&
              inspect(disk, parsed->target, &report, &error);
    hf_folder_close(disk);
    if ((fflush(stdout) != 0 || ferror(stdout)) && ok) {
        ok = hf_fail(&error, HF_ERR_IO, "cannot write the report");
    }
    if (!ok) {
        fprintf(stderr, "holdfast check %s: %s\n", parsed->folder, error.text);
        return EXIT_UNFINISHED;
    }
    bool clean = parsed->target == NULL
                     ? report.fault_count == 0
                     : report.lost_count == 0 && !report.uncertain && !report.ids_lost;
    return clean ? EXIT_CLEAN : EXIT_DAMAGED;
}

int hf_check_main(int argc, char **argv) {
    arguments parsed = {0};
    hf_error error;
    if (!parse(argc, argv, &parsed, &error)) {
        fprintf(stderr, "holdfast check: %s; see holdfast check --help\n", error.text);
        return EXIT_USAGE;
    }
    if (!parsed.help) return run(&parsed);
    fputs(help, stdout);
    return EXIT_CLEAN;
}
