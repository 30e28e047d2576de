/* cast.h: the clients of one seed, with the model that judges what they see. A cast knows the world
 * only by stage.h, and so neither how many nodes there are nor what goes wrong. */
#pragma once

#include "sim/stage.h"

/* What a drain has left in the broker on purpose. */
typedef struct {
    uint64_t count, bytes;
} sim_leftovers;

typedef struct sim_cast sim_cast;
struct sim_cast {
    bool moves_messages; /* The broker copies them, so a drain needs more room than settlements do.
                          */

    /* A broker has become ready. No client has touched it. */
    void (*arrive)(sim_cast *cast);
    /* Compares the model with the broker. */
    void (*audit)(sim_cast *cast);
    /* Draws the clients' habits for an episode. */
    void (*change_mood)(sim_cast *cast);
    /* Has one client do one thing. */
    void (*act)(sim_cast *cast);
    /* With the broker at rest and no fault about: nobody waits, and all that was due is done. */
    void (*require_served)(sim_cast *cast);
    /* Each client requeues what it holds, and leaves. */
    void (*disconnect)(sim_cast *cast);
    /* The broker has died: releases everything, and tells the model nothing. */
    void (*abandon)(sim_cast *cast);
    /* With no client connected and no fault about: takes every message, and accepts all but one in
     * `straggler_odds`. */
    sim_leftovers (*drain)(sim_cast *cast, uint64_t straggler_odds);
    /* Likewise undisturbed: publishes one small message, if it can. */
    bool (*publish_one)(sim_cast *cast);
    void (*destroy)(sim_cast *cast);
};
