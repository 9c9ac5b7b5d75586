/* view.h: plain views in the answers of other commands. */
#pragma once

#include "cli/remote.h"

/* The "views" of GET tables, if there are any. */
void view_print_list(const json_t *views, struct arena *arena);
void view_print_description(const json_t *view, struct arena *arena);
