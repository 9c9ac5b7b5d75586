/* inputs.h: a target's seeds and past findings.
 *
 * seeds/NAME.txt and findings/NAME.txt have an input in each paragraph, and a part on each line.
 * %HH is a byte, and a % alone is an empty part. Lines that start with # are comments. */
#pragma once

#include "fuzz.h"

typedef void input_visit(void *context, struct bytes input);

void inputs_each_seed(const struct fuzz_target *target, input_visit *visit, void *context);
void inputs_each_finding(const struct fuzz_target *target, input_visit *visit, void *context);
