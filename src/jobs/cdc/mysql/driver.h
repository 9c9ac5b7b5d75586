/* driver.h: MySQL 8 and MariaDB as a source. docs/cdc-mysql.md says what it needs of a server.
 *
 *   the log     feed -> reader (files, positions) -> groups (commits) -> playback (rows, notices)
 *   the tables  catalogue; chunk, in a snapshot */
#pragma once

#include "jobs/cdc/source.h"

extern const struct cdc_driver cdc_mysql_driver;
