/* rows.h: the events that hold rows, and the values in them. */
#pragma once

#include "jobs/cdc/mysql/table_map.h"
#include "jobs/cdc/source.h"

/* CDC_INSERT, CDC_UPDATE or CDC_DELETE; CDC_IDLE for an event that has no rows. */
enum cdc_event_kind binlog_rows_kind(uint8_t event_type);

struct binlog_rows {
    uint64_t table_id;
    bool ends_statement; /* after it, the statement's table ids mean nothing */
    size_t column_count;
    bool is_whole; /* it has every column, and no changes to a JSON value in place of the value */
    struct wire images; /* one for each row; for an update two, the old one first */
};

/* Reads only `table_id` and `ends_statement`. */
bool binlog_rows_peek(const struct binlog_event *event, struct binlog_rows *out, struct error *err);
/* Compressed rows are put in `plain`. */
bool binlog_rows_parse(const struct binlog_event *event, struct buffer *plain,
                       struct binlog_rows *out, struct error *err);

/* Room for one row. `{0}` is empty. */
struct binlog_image {
    struct cdc_value *values;
    struct buffer *texts; /* for each column, what could not be borrowed from the event */
    size_t capacity;
    struct buffer inflated;
};

/* Reads the next image of a whole event. */
bool binlog_image_read(struct binlog_image *image, const struct binlog_map *map, struct wire *wire,
                       struct error *err);
void binlog_image_free(struct binlog_image *image);
