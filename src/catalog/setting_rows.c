#include "catalog/setting_rows.h"

#include "outside/target.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define INTO(name) .member = offsetof(struct settings, name) + 1
#define TEXT .type = SETTING_STRING, .kind = VALUE_TEXT
#define BOOLEAN .type = SETTING_BOOLEAN, .kind = VALUE_BOOLEAN
#define CHOICE(...) .type = SETTING_STRING, .kind = VALUE_CHOICE, .choices = WORDS(__VA_ARGS__)
#define INT(unit, min, max)                                                                        \
    .type = SETTING_INT, .kind = VALUE_QUANTITY, .quantity = {unit, min, max}
#define LONG(unit, min)                                                                            \
    .type = SETTING_LONG, .kind = VALUE_QUANTITY, .quantity = {unit, min, INT64_MAX}
#define NO_EFFECT "Kept for Kafka's tools; it has no effect."
#define AGE_MS_MAX (1000 * 366 * 86400000LL)
#define LONG_MAX_TEXT "9223372036854775807"

enum { PUBLISH_AS_BYTES_MAX = 1024 };

static bool check_publish(const char *text, struct error *err)
{
    return !*text || target_check(text, err);
}

static bool check_publish_as(const char *text, struct error *err)
{
    size_t size = strlen(text);
    bool is_plain = size <= PUBLISH_AS_BYTES_MAX && !strstr(text, "..") && text[0] != '.';
    for (size_t i = 0; i < size; i++)
        is_plain &= (unsigned char)text[i] >= ' ' && (text[i] != '.' || text[i + 1]);
    if (is_plain)
        return true;
    error_set(err, ERROR_INVALID, "\"%.80s\" is not a table's name", text);
    return error_hint(err, "Write NAMESPACE.TABLE or TABLE, in at most %d bytes.",
                      PUBLISH_AS_BYTES_MAX);
}

const struct setting_row setting_rows[] = {
    {SETTING_TABLE, "true", "Whether the topic has a table, or is a plain stream.", BOOLEAN,
     INTO(has_table), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.format", "auto", "How record values become rows.",
     CHOICE("auto", "json", "raw", "avro", "protobuf", "debezium", "canal", "maxwell"),
     INTO(format)},
    {"tarn.protobuf.descriptor", "", "For values with no framing: a FileDescriptorSet, in base64.",
     TEXT, INTO(protobuf_descriptor), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.protobuf.message", "", "The full name of those values' message.", TEXT,
     INTO(protobuf_message), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.columns", "", "Declared columns, such as: id long, at timestamptz.", TEXT, INTO(columns),
     .flags = ROW_FIXED_AT_CREATION},
    {"tarn.evolve", "true", "Whether new fields add columns, or go to _rescued.", BOOLEAN,
     INTO(evolve)},
    {"tarn.epoch-unit", "auto", "What a number in a timestamp column counts.",
     CHOICE("auto", "s", "ms", "us", "ns"), INTO(epoch_unit)},
    {"tarn.decimal-encoding", "text", "How a string in a decimal column is read.",
     CHOICE("text", "base64"), INTO(decimal_encoding)},
    {"tarn.partition-by", "", "Hidden partitioning, such as: day(at), bucket(16, id).", TEXT,
     INTO(partition_by), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.commit-interval", "30s", "The longest that a record waits for the lake warehouse.",
     .type = SETTING_STRING, .kind = VALUE_QUANTITY,
     .quantity = {QUANTITY_DURATION, 100, 7 * 86400000LL}, INTO(commit_interval_ms)},
    {"tarn.time-zone", "UTC", "The zone of tags, and of times typed without one.", TEXT,
     INTO(time_zone)},
    {"tarn.key", "", "The primary key's columns: records upsert, and null values delete.", TEXT,
     INTO(key), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.sequence", "", "The column whose highest value wins; otherwise the last record does.",
     TEXT, INTO(sequence), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.merge", "replace", "What a record does to the row that has its key.",
     CHOICE("replace", "partial", "first"), INTO(merge), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.aggregate", "", "With partial: columns that add up, such as: views sum, seen max.", TEXT,
     INTO(aggregate), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.changelog", "true", "Whether a keyed table publishes its changes as a topic.", BOOLEAN,
     INTO(changelog), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.replay", "true", "Whether consumers read on past retention, from the table.", BOOLEAN,
     INTO(replay)},
    {"tarn.replay-after", "-1",
     "Kept by tarn: files up to this sequence number are older than the topic.",
     LONG(QUANTITY_COUNT, -1), .flags = ROW_NEVER_A_PROPERTY},
    {"tarn.column-notes", "", "Kept by tarn: the former names of columns, and the like.", TEXT,
     .flags = ROW_FIXED_AT_CREATION},
    {SETTING_MIRROR, "", "Kept by tarn: the mirror that alone writes to the topic.", TEXT,
     INTO(mirror), .flags = ROW_FIXED_AT_CREATION},
    {SETTING_CDC, "", "Kept by tarn: the job that fills the table from a database.", TEXT,
     INTO(cdc), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.flow", "", "Kept by tarn: the job that alone computes the table's rows.", TEXT,
     .flags = ROW_FIXED_AT_CREATION},
    {SETTING_LOADING, "false", "Kept by tarn: that job has yet to copy some of the rows.",
     CHOICE("false", "true", "first"), INTO(loading), .flags = ROW_FIXED_AT_CREATION},

    {"tarn.sort-by", "", "The order of compacted files: country, at desc or zorder(x, y).", TEXT,
     INTO(sort_by), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.event-time", "", "The column that gives a row's time, for the watermark and tarn.ttl.",
     TEXT, INTO(event_time), .flags = ROW_FIXED_AT_CREATION},
    {"tarn.lateness", "5m", "How far the watermark trails the latest event time.",
     .type = SETTING_STRING, .kind = VALUE_QUANTITY,
     .quantity = {QUANTITY_DURATION, 0, 366 * 86400000LL}, INTO(lateness_ms)},
    {"tarn.idle-after", "10m", "How long a silent Kafka partition holds the watermark back.",
     .type = SETTING_STRING, .kind = VALUE_QUANTITY,
     .quantity = {QUANTITY_DURATION, 100, 366 * 86400000LL}, INTO(idle_after_ms),
     .flags = ROW_TAKES_NONE},
    {"tarn.max-leap", "1d", "How far one row alone can take the watermark forward.",
     .type = SETTING_STRING, .kind = VALUE_QUANTITY,
     .quantity = {QUANTITY_DURATION, 1000, 366 * 86400000LL}, INTO(max_leap_ms),
     .flags = ROW_TAKES_NONE},
    {"tarn.tag-every", "none", "The period, such as 1h or 1d, at whose end the table is tagged.",
     .type = SETTING_STRING, .kind = VALUE_QUANTITY,
     .quantity = {QUANTITY_DURATION, 1000, 86400000}, INTO(tag_every_ms),
     .flags = ROW_FIXED_AT_CREATION | ROW_TAKES_NONE},
    {"tarn.tag-retention", "35d", "How long such a tag is kept.", .type = SETTING_STRING,
     .kind = VALUE_QUANTITY, .quantity = {QUANTITY_DURATION, 1000, AGE_MS_MAX},
     INTO(tag_retention_ms), .flags = ROW_TAKES_NONE},
    {"tarn.ttl", "none", "Rows older than this are removed.", .type = SETTING_STRING,
     .kind = VALUE_QUANTITY, .quantity = {QUANTITY_DURATION, 1000, AGE_MS_MAX}, INTO(ttl_ms),
     .flags = ROW_POLICY | ROW_TAKES_NONE},
    {"tarn.maintenance", "true", "Whether the table is kept in shape without being asked.", BOOLEAN,
     INTO(maintenance), .flags = ROW_POLICY},
    {"tarn.max-snapshots", "500", "The snapshots to keep, unless their age is set.",
     INT(QUANTITY_COUNT, 1, INT32_MAX), INTO(snapshots_max), .flags = ROW_POLICY},
    {"tarn.auto-retype-bytes", "1073741824",
     "The largest table in which maintenance makes an inferred long a double.",
     LONG(QUANTITY_SIZE, 0), INTO(retype_bytes_max), .flags = ROW_POLICY},
    {"tarn.orphan-age", "3d", "The age at which a file that the table does not name is deleted.",
     .type = SETTING_STRING, .kind = VALUE_QUANTITY,
     .quantity = {QUANTITY_DURATION, 3600000, AGE_MS_MAX}, INTO(orphan_age_ms),
     .flags = ROW_POLICY | ROW_TAKES_NONE},
    {"tarn.publish", "none", "The outside catalog in which the table is kept current.", TEXT,
     INTO(publish), .flags = ROW_POLICY, .check = check_publish},
    {"tarn.publish-as", "", "The table's name in that catalog: NAMESPACE.TABLE, or TABLE.", TEXT,
     INTO(publish_as), .flags = ROW_FIXED_AT_CREATION, .check = check_publish_as},

    {"retention.ms", "604800000", "How long consumers get the records; -1 is for ever.",
     LONG(QUANTITY_MILLISECONDS, -1), INTO(retention_ms)},
    {"retention.bytes", "-1", "How much of each partition consumers get; -1 is no limit.",
     LONG(QUANTITY_SIZE, -1), INTO(retention_bytes)},
    {"max.message.bytes", "1048588", "The largest record batch, after compression.",
     INT(QUANTITY_SIZE, 0, MESSAGE_BYTES_MAX), INTO(max_message_bytes)},
    {"message.timestamp.type", "CreateTime", "Whether the producer or the node stamps a record.",
     CHOICE("CreateTime", "LogAppendTime"), INTO(timestamp_type)},
    {"cleanup.policy", "delete", "With compact, the table keeps each Kafka key's last record.",
     .type = SETTING_LIST, .kind = VALUE_CHOICE,
     .choices = WORDS("delete", "compact", "compact,delete", "delete,compact", "compact, delete",
                      "delete, compact"),
     INTO(cleanup_policy), .flags = ROW_FIXED_AT_CREATION},
    {"delete.retention.ms", "86400000",
     "How long a deleted key's sequence holds back late records.", LONG(QUANTITY_MILLISECONDS, 0),
     INTO(delete_retention_ms)},
    {"min.compaction.lag.ms", "0", "With compact, consumers get every record for at least so long.",
     LONG(QUANTITY_MILLISECONDS, 0)},
    {"max.compaction.lag.ms", LONG_MAX_TEXT,
     "With compact, they get only each key's last record after so long.",
     LONG(QUANTITY_MILLISECONDS, 1)},

    {"format-version", "2", "The Iceberg format version.", INT(QUANTITY_COUNT, 2, 3),
     INTO(format_version), .flags = ROW_NEVER_A_PROPERTY | ROW_FIXED_AT_CREATION},
    {"write.format.default", "parquet", "The format of data files.", CHOICE("parquet"),
     .later_choices = WORDS("avro", "orc")},
    {"write.target-file-size-bytes", "536870912", "A table commits when a file reaches this size.",
     LONG(QUANTITY_SIZE, 1 << 10), INTO(target_file_bytes)},
    {"write.parquet.compression-codec", "zstd", "How data files are compressed.",
     CHOICE("zstd", "snappy", "gzip", "lz4", "uncompressed"), .later_choices = WORDS("brotli"),
     INTO(codec), .flags = ROW_ALWAYS_A_PROPERTY},
    {"write.parquet.compression-level", "1", "Higher is smaller and slower; for zstd and gzip.",
     INT(QUANTITY_COUNT, 1, 22), INTO(compression_level), .flags = ROW_ALWAYS_A_PROPERTY},
    {"write.parquet.row-group-size-bytes", "134217728", "The largest row group.",
     INT(QUANTITY_SIZE, 1 << 10, 1 << 30), INTO(row_group_bytes)},
    {"write.parquet.page-size-bytes", "1048576", "The size at which a page ends.",
     INT(QUANTITY_SIZE, 64, 64 << 20), INTO(page_bytes)},
    {"write.parquet.dict-size-bytes", "2097152", "The largest dictionary of a column chunk.",
     INT(QUANTITY_SIZE, 1, 64 << 20), INTO(dictionary_bytes)},
    {"commit.manifest-merge.enabled", "true", "Whether commits merge small manifests.", BOOLEAN,
     INTO(manifest_merge)},
    {"write.parquet.bloom-filter-max-bytes", "1048576", "The largest Bloom filter.",
     INT(QUANTITY_SIZE, 32, 128 << 20), INTO(bloom_bytes_max)},
    {SETTING_SNAPSHOT_AGE, "432000000", "Snapshots older than this expire.",
     LONG(QUANTITY_MILLISECONDS, 0), INTO(snapshot_age_ms), .flags = ROW_POLICY},
    {"history.expire.min-snapshots-to-keep", "1", "The snapshots that a branch keeps at any age.",
     INT(QUANTITY_COUNT, 1, INT32_MAX), INTO(snapshots_min), .flags = ROW_POLICY},
    {"history.expire.max-ref-age-ms", LONG_MAX_TEXT, "Tags and branches older than this expire.",
     LONG(QUANTITY_MILLISECONDS, 1), INTO(ref_age_ms), .flags = ROW_POLICY},
    {"gc.enabled", "true", "Whether snapshots expire and files are deleted.", BOOLEAN,
     INTO(collects_garbage), .flags = ROW_POLICY},

    {"compression.type", "producer", NO_EFFECT,
     CHOICE("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")},
    {"file.delete.delay.ms", "60000", NO_EFFECT, LONG(QUANTITY_MILLISECONDS, 0)},
    {"flush.messages", LONG_MAX_TEXT, NO_EFFECT, LONG(QUANTITY_COUNT, 1)},
    {"flush.ms", LONG_MAX_TEXT, NO_EFFECT, LONG(QUANTITY_MILLISECONDS, 0)},
    {"follower.replication.throttled.replicas", "", NO_EFFECT, .type = SETTING_LIST},
    {"index.interval.bytes", "4096", NO_EFFECT, INT(QUANTITY_SIZE, 0, INT32_MAX)},
    {"leader.replication.throttled.replicas", "", NO_EFFECT, .type = SETTING_LIST},
    {"local.retention.bytes", "-2", NO_EFFECT, LONG(QUANTITY_SIZE, -2)},
    {"local.retention.ms", "-2", NO_EFFECT, LONG(QUANTITY_MILLISECONDS, -2)},
    {"message.timestamp.after.max.ms", LONG_MAX_TEXT, NO_EFFECT, LONG(QUANTITY_MILLISECONDS, 0)},
    {"message.timestamp.before.max.ms", LONG_MAX_TEXT, NO_EFFECT, LONG(QUANTITY_MILLISECONDS, 0)},
    {"min.cleanable.dirty.ratio", "0.5", NO_EFFECT, .type = SETTING_DOUBLE, .kind = VALUE_RATIO},
    {"min.insync.replicas", "1", NO_EFFECT, INT(QUANTITY_COUNT, 1, INT32_MAX)},
    {"preallocate", "false", NO_EFFECT, BOOLEAN},
    {"remote.storage.enable", "false", NO_EFFECT, BOOLEAN},
    {"segment.bytes", "1073741824", NO_EFFECT, INT(QUANTITY_SIZE, 14, INT32_MAX)},
    {"segment.index.bytes", "10485760", NO_EFFECT, INT(QUANTITY_SIZE, 4, INT32_MAX)},
    {"segment.jitter.ms", "0", NO_EFFECT, LONG(QUANTITY_MILLISECONDS, 0)},
    {"segment.ms", "604800000", NO_EFFECT, LONG(QUANTITY_MILLISECONDS, 1)},
    {"unclean.leader.election.enable", "false", NO_EFFECT, BOOLEAN},
};

const size_t setting_row_count = ARRAY_COUNT(setting_rows);

const struct setting_row column_setting_rows[] = {
    {BLOOM_ENABLED_PREFIX, "false", "", BOOLEAN},
    {BLOOM_FPP_PREFIX, "0.01", "", .type = SETTING_DOUBLE, .kind = VALUE_RATIO},
    {0},
};

const struct later_setting later_settings[] = {
    {"write.data.path", "write files outside a table's folder"},
    {"write.metadata.path", "write files outside a table's folder"},
    {0},
};
