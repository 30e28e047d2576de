/* check.h: `holdfast check`, which verifies a data folder offline and salvages a damaged one. */
#pragma once

/* argv[0] is "check". Returns the exit status. */
int hf_check_main(int argc, char **argv);
