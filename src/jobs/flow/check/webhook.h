/* webhook.h: posts JSON to a user's URL, one message at a time and without blocking. The URL may
 * hold a secret, so no error repeats it. One thread. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

enum { WEBHOOK_URL_BYTES_MAX = 4096, WEBHOOK_TIMEOUT_MS = 10000 };

struct webhook;

/* Appends what may be shown of it, such as "https://example.com/...". ERROR_INVALID. */
bool webhook_check_url(const char *url, struct buffer *shown, struct error *err);

/* `url` must outlive it. */
bool webhook_open(const char *url, struct webhook **out, struct error *err);
void webhook_close(struct webhook *webhook); /* takes NULL */

enum webhook_state { WEBHOOK_IDLE, WEBHOOK_SENDING, WEBHOOK_SENT, WEBHOOK_FAILED };

/* While it is idle. */
void webhook_send(struct webhook *webhook, const json_t *message);
/* Gives WEBHOOK_SENT, or WEBHOOK_FAILED with `err`, once for each message; it is then idle. */
enum webhook_state webhook_poll(struct webhook *webhook, struct error *err);
