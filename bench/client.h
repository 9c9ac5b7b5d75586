/* client.h: what the programs that use librdkafka share. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline _Noreturn void client_fail(const char *what, const char *reason)
{
    fprintf(stderr, "%s: %s\n", what, reason);
    exit(1);
}

static inline uint64_t client_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

/* Takes `conf`, and adds pairs of name and value to it. */
static inline rd_kafka_t *client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf,
                                     const char *const settings[][2], size_t count)
{
    char reason[512];
    for (size_t i = 0; i < count; i++)
        if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], reason, sizeof reason))
            client_fail(settings[i][0], reason);
    rd_kafka_t *kafka = rd_kafka_new(type, conf, reason, sizeof reason);
    if (!kafka)
        client_fail("cannot make a client", reason);
    return kafka;
}
