#include "cli/cluster_view.h"

#include "base/base.h"

json_int_t cli_view_number(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

bool cli_view_flag(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

const char *cli_view_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : "";
}

const json_t *cli_view_member(const json_t *view, json_int_t id) {
    const json_t *members = json_object_get(view, "members");
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        if (cli_view_number(member, "id") == id) return member;
    }
    return NULL;
}

const char *cli_view_state(const json_t *member) {
    if (!cli_view_flag(member, "connected")) return "unreachable";
    if (cli_view_flag(member, "copying")) return "copying";
    if (cli_view_flag(member, "damaged")) return "damaged";
    return cli_view_flag(member, "disk_short") ? "disk short" : "up";
}

static void print_members(const json_t *members) {
    size_t width = strlen("ADDRESS");
    for (size_t i = 0; i < json_array_size(members); i++) {
        width = hf_max(width, strlen(cli_view_text(json_array_get(members, i), "address")));
    }
    printf("\n%-5s  %-*s  %-7s  %-11s  APPLIED\n", "ID", (int)width, "ADDRESS", "ROLE", "STATE");
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        const char *role =
            cli_view_flag(member, "leader") ? "leader" : cli_view_text(member, "role");
        printf("%-5lld  %-*s  %-7s  %-11s  ", cli_view_number(member, "id"), (int)width,
               cli_view_text(member, "address"), role, cli_view_state(member));
        if (cli_view_flag(member, "connected")) {
            printf("%lld\n", cli_view_number(member, "applied_index"));
        } else {
            puts("-");
        }
    }
}

void cli_view_print(const json_t *view) {
    json_int_t id = cli_view_number(view, "node_id");
    const char *cluster = cli_view_text(view, "cluster_id");
    if (id == 0) {
        printf("A single node, in no cluster");
    } else if (cluster[0] == '\0') {
        printf("Node %lld, in no cluster yet", id);
    } else {
        printf("Node %lld of cluster %s, term %lld", id, cluster, cli_view_number(view, "term"));
    }
    if (cli_view_flag(view, "ready")) {
        puts(": ready");
    } else {
        printf(": not ready. %s\n", cli_view_text(view, "reason"));
    }
    const json_t *members = json_object_get(view, "members");
    if (json_array_size(members) > 0) print_members(members);
}
