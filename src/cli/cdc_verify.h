/* cdc_verify.h: `tarn cdc NAME --verify`. */
#pragma once

#include "cli/command.h"

enum exit_status cdc_run_verify(const struct invocation *call);
