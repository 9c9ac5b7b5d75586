/* process.h: what a node asks of the process that it runs in. */
#pragma once

/* Ignores SIGPIPE, raises the open-file limit and tunes the allocator. Call before any thread. */
void process_prepare(void);
