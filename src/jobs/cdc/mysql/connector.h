/* connector.h: MariaDB Connector/C, loaded at run time, so that only a job's worker pays for it.
 * After connector_load, `connector.NAME(...)` is the library's NAME(...). */
#pragma once

#include <mysql.h>

#include <mariadb_rpl.h>

#include "base/error.h"

/* The library exports this for its plugins, and has it in no header. */
int ma_pvio_register_callback(my_bool registers,
                              void (*after_io)(int is_write, MYSQL *handle,
                                               const unsigned char *data, size_t size));

/* clang-format off */
#define CONNECTOR_FUNCTIONS(X) \
    X(ma_pvio_register_callback) \
    X(mariadb_rpl_close) \
    X(mariadb_rpl_init_ex) \
    X(mariadb_rpl_open) \
    X(mariadb_rpl_optionsv) \
    X(mysql_close) \
    X(mysql_errno) \
    X(mysql_error) \
    X(mysql_fetch_lengths) \
    X(mysql_fetch_row) \
    X(mysql_field_count) \
    X(mysql_free_result) \
    X(mysql_get_server_info) \
    X(mysql_get_server_version) \
    X(mysql_get_socket) \
    X(mysql_get_ssl_cipher) \
    X(mysql_init) \
    X(mysql_net_read_packet) \
    X(mysql_options) \
    X(mysql_real_connect) \
    X(mysql_real_query) \
    X(mysql_use_result)
/* clang-format on */

struct connector_api {
#define CONNECTOR_MEMBER(name) __typeof__(name) *(name);
    CONNECTOR_FUNCTIONS(CONNECTOR_MEMBER)
#undef CONNECTOR_MEMBER
};

extern struct connector_api connector;

bool connector_load(struct error *err);
