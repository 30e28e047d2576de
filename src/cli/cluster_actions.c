/* Each change is a loop: look at the cluster, take the step that is missing, and look again. So it
 * survives a change of leader, and a command that was interrupted can be given again. */
#include "cli/cluster_actions.h"

#include <stdarg.h>
#include <uv.h>

#include "cli/cluster_view.h"
#include "io/folder.h"

enum {
    LOOK_INTERVAL_MS = 50,
    REPORT_INTERVAL_MS = 2000,
    TRANSFER_RETRY_MS = 2000,
    LOOK_PATIENCE_S = 5,
};

typedef struct {
    const cli_order *order;
    hf_error *error;
    json_t *view;
    bool finished;
    cli_exit status;

    bool accepted; /* The cluster has taken the change. */
    bool in_doubt; /* It may have taken a request whose answer was lost. */
    json_int_t first_leader, member_index;
    uint64_t deadline_ms, reported_ms, next_transfer_ms;
    char awaited[sizeof(hf_error)]; /* What it waits for, in words. */
} operation;

static uint64_t now_ms(void) {
    return uv_hrtime() / 1000000;
}

static void renew_patience(operation *self) {
    self->deadline_ms = now_ms() + (uint64_t)self->order->timeout_s * 1000;
}

static void print_view(const json_t *view) {
    json_dumpf(view, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void finish(operation *self, cli_exit status) {
    self->finished = true;
    self->status = status;
}

static void fail(operation *self, const char *text) {
    hf_error_set(self->error, HF_ERR_INVALID, "%s", text);
    finish(self, CLI_EXIT_FAILED);
}

static void succeed(operation *self, json_int_t id, const char *outcome) {
    if (self->order->json) {
        print_view(self->view);
    } else {
        printf("Node %lld %s.\n", id, outcome);
    }
    finish(self, CLI_EXIT_DONE);
}

HF_PRINTF(2) static void await(operation *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->awaited, sizeof self->awaited, format, arguments);
    va_end(arguments);
}

/* ---- Talking to the node ---- */

static json_t *fetch_view(const cli_order *order, hf_error *error) {
    cli_answer answer;
    unsigned patience_s = (unsigned)hf_min(LOOK_PATIENCE_S, order->timeout_s);
    bool answered = cli_api_call(&order->api, "GET", "/api/cluster", NULL, patience_s, &answer);
    if (answered && json_is_array(json_object_get(answer.body, "members"))) return answer.body;
    json_decref(answer.body);
    *error = answer.fault;
    if (answered || answer.status == 404) {
        hf_error_set(error, HF_ERR_INVALID, "what answers there is not a holdfast node");
    }
    return NULL;
}

/* True when it was accepted. Takes `body`. A refusal that may pass leaves the operation running. */
static bool ask(operation *self, const char *method, const char *path, json_t *body) {
    cli_answer answer;
    bool accepted =
        cli_api_call(&self->order->api, method, path, body, self->order->timeout_s, &answer);
    json_decref(body);
    json_decref(answer.body);
    if (accepted) return true;
    bool lost = answer.status == 0 || answer.status == 503;
    if (lost || answer.status == 409) {
        self->in_doubt |= lost && answer.sent;
        await(self, "%s", answer.fault.text);
    } else {
        fail(self, answer.fault.text);
    }
    return false;
}

static void ask_for_member(operation *self, const char *method, json_t *body) {
    char path[32];
    snprintf(path, sizeof path, "/api/cluster/members/%u", self->order->member.id);
    self->accepted = ask(self, method, path, body);
    if (self->accepted) await(self, "the change is made, and this node has yet to show it");
}

/* A transfer may come to nothing, so it is asked for again now and then. */
static void ask_for_transfer(operation *self, uint16_t id) {
    if (now_ms() < self->next_transfer_ms) return;
    json_t *body = id != 0 ? json_pack("{s:i}", "id", id) : NULL;
    if (!ask(self, "POST", "/api/cluster/transfer-leader", body)) return;
    self->next_transfer_ms = now_ms() + TRANSFER_RETRY_MS;
    await(self, "node %lld is handing leadership over", cli_view_number(self->view, "leader_id"));
}

static bool check_ready(operation *self) {
    bool ready = cli_view_flag(self->view, "ready");
    if (!ready) await(self, "%s", cli_view_text(self->view, "reason"));
    return ready;
}

static void pause_or_give_up(operation *self) {
    if (now_ms() >= self->deadline_ms) {
        hf_error_set(self->error, HF_ERR_IO, "gave up after %u s with no progress: %s%s",
                     self->order->timeout_s, self->awaited,
                     self->accepted   ? " (the change stands)"
                     : self->in_doubt ? " (the change may have been made; ask another node)"
                                      : "");
        finish(self, CLI_EXIT_PENDING);
        return;
    }
    if (now_ms() - self->reported_ms >= REPORT_INTERVAL_MS) {
        self->reported_ms = now_ms();
        fprintf(stderr, "waiting: %s\n", self->awaited);
    }
    uv_sleep(LOOK_INTERVAL_MS);
}

static cli_exit operate(const cli_order *order, void (*step)(operation *self), hf_error *error) {
    operation self = {.order = order, .error = error, .view = fetch_view(order, error)};
    if (self.view == NULL) return CLI_EXIT_FAILED;
    if (cli_view_number(self.view, "node_id") == 0) {
        fail(&self, "this is a single node; start it with --node-id, --peers and "
                    "--cluster-secret-file first");
    }
    renew_patience(&self);
    self.reported_ms = now_ms() - REPORT_INTERVAL_MS * 3 / 4;
    while (!self.finished) {
        if (self.view != NULL) step(&self);
        if (!self.finished) pause_or_give_up(&self);
        if (self.finished) break;
        json_decref(self.view);
        hf_error fault;
        self.view = fetch_view(order, &fault);
        if (self.view == NULL) await(&self, "%s", fault.text);
    }
    json_decref(self.view);
    return self.status;
}

/* ---- Steps ---- */

static void follow_newcomer(operation *self, const json_t *member) {
    uint16_t id = self->order->member.id;
    json_int_t index = cli_view_number(member, "applied_index");
    if (strcmp(cli_view_text(member, "role"), "voter") == 0) {
        succeed(self, id, "is a member and votes");
    } else if (self->order->no_wait) {
        succeed(self, id, "is added, and votes once it has caught up");
    } else if (!cli_view_flag(member, "connected")) {
        await(self, "node %u is added, and has not connected from %s; see its log", id,
              self->order->member.address);
    } else if (cli_view_flag(member, "copying")) {
        renew_patience(self);
        await(self, "node %u is copying files", id);
    } else {
        if (index > self->member_index) renew_patience(self);
        self->member_index = index;
        await(self, "node %u has applied %lld of %lld entries", id, index,
              cli_view_number(self->view, "applied_index"));
    }
}

static void step_add(operation *self) {
    const hf_node_address *wanted = &self->order->member;
    const json_t *member = cli_view_member(self->view, wanted->id);
    if (!check_ready(self)) return;
    bool listed = member != NULL && strcmp(cli_view_text(member, "address"), wanted->address) == 0;
    if (listed) {
        follow_newcomer(self, member);
    } else if (!self->accepted) {
        ask_for_member(self, "PUT", json_pack("{s:s}", "address", wanted->address));
    }
}

static void step_remove(operation *self) {
    uint16_t id = self->order->member.id;
    bool listed = cli_view_member(self->view, id) != NULL;
    /* A node may never hear of its own removal. */
    bool is_asked = cli_view_number(self->view, "node_id") == id;
    bool gone = !listed && cli_view_flag(self->view, "ready");
    if (self->accepted ? !listed || is_asked : self->in_doubt && gone) {
        succeed(self, id, "is removed; stop it, and empty its data folder before any other use");
    } else if (self->accepted || !check_ready(self)) {
        return;
    } else if (cli_view_number(self->view, "leader_id") == id) {
        ask_for_transfer(self, 0);
    } else {
        ask_for_member(self, "DELETE", NULL);
    }
}

static void step_transfer(operation *self) {
    if (!check_ready(self)) return;
    uint16_t id = self->order->member.id;
    json_int_t leader = cli_view_number(self->view, "leader_id");
    if (self->first_leader == 0) self->first_leader = leader;
    if (id != 0 ? leader == id : leader != self->first_leader) {
        succeed(self, leader, "leads");
    } else {
        ask_for_transfer(self, id);
    }
}

/* ---- Commands ---- */

cli_exit cli_cluster_add(const cli_order *order, hf_error *error) {
    return operate(order, step_add, error);
}

cli_exit cli_cluster_remove(const cli_order *order, hf_error *error) {
    return operate(order, step_remove, error);
}

cli_exit cli_cluster_transfer(const cli_order *order, hf_error *error) {
    return operate(order, step_transfer, error);
}

cli_exit cli_cluster_status(const cli_order *order, hf_error *error) {
    json_t *view = fetch_view(order, error);
    if (view == NULL) return CLI_EXIT_FAILED;
    (order->json ? print_view : cli_view_print)(view);
    bool ready = cli_view_flag(view, "ready");
    json_decref(view);
    return ready ? CLI_EXIT_DONE : CLI_EXIT_PENDING;
}

cli_exit cli_cluster_recover(const cli_order *order, hf_error *error) {
    hf_error fault;
    hf_disk *disk = hf_folder_open(order->data_dir, 0, &fault);
    bool detached = disk != NULL && hf_node_detach_folder(disk, &fault);
    if (detached) {
        printf(
            "%s now holds a single node's data.\n"
            "Empty the data folders of the other nodes, then start all with their usual flags.\n",
            hf_folder_path(disk));
    } else {
        *error = fault;
    }
    hf_folder_close(disk);
    return detached ? CLI_EXIT_DONE : CLI_EXIT_FAILED;
}
