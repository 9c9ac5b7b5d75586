/* serve.h: what the commands that run a node share. */
#pragma once

#include "cli/command.h"
#include "node/config.h"
#include "node/node.h"

/* --data, --kafka, --http, --config, --set and the rest. */
extern const struct command_option serve_options[];

/* Reads the config file, the variables, and those of serve_options that the call has. */
bool serve_configure(const struct invocation *call, struct node_config *config, struct error *err);

/* Runs a node as the call's serve_options say, until a signal stops it. `hooks` may be NULL. */
enum exit_status serve_run(const struct invocation *call, const struct node_hooks *hooks);
