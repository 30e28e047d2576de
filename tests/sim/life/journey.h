/* journey.h: follows one message from its last sighting to this one. The deaths in its notes say
 * which way it has come, and the rules must allow each step. */
#pragma once

#include "sim/life/line.h"

void sim_journey_follow(const sim_line *line, sim_letter *letter, sim_place place,
                        const hf_delivery *delivery);
