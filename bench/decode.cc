// tarn's JSON reader beside simdjson's on-demand parser. Both take one record at a time, as a table
// writer must, and fill the same column buffers. simdjson is spared all that tarn's reader does
// beyond that: it is told the fields' order, and handles no other shape. Prints nanoseconds of CPU
// for each record.
#include <jansson.h>
#include <simdjson.h>

#include <cstdio>
#include <ctime>
#include <stdexcept>
#include <vector>

#include "events.h"

#define explicit explicit_settings // A keyword here, and a parameter's name in C.
extern "C" {
#include "formats/moment.h"
#include "formats/shredder.h"
}
#undef explicit

namespace
{

constexpr size_t BATCH_RECORDS = 3000;

bytes as_bytes(std::string_view text)
{
    return bytes_make(text.data(), text.size());
}

void put_value(column *column, uint32_t slot, simdjson::ondemand::value value)
{
    if (value.is_null())
        return;
    int64_t micros = 0;
    switch (column->field->type.id) {
    case TYPE_STRING:
        return column_put_bytes(column, slot, as_bytes(value.get_string()));
    case TYPE_TIMESTAMPTZ:
        moment_parse(as_bytes(value.get_string()), &micros);
        return column_put_i64(column, slot, micros);
    case TYPE_LONG:
        return column_put_i64(column, slot, value.get_int64());
    case TYPE_INT:
        return column_put_i32(column, slot, int32_t(int64_t(value.get_int64())));
    case TYPE_DOUBLE:
        column_open(column, slot);
        static_cast<double *>(column->values)[slot] = value.get_double();
        return;
    default:
        column_open(column, slot);
        static_cast<bool *>(column->values)[slot] = value.get_bool();
    }
}

void read_with_simdjson(simdjson::ondemand::parser &parser, rows *rows, bytes text)
{
    simdjson::ondemand::document document =
        parser.iterate(text.data, text.size, text.size + simdjson::SIMDJSON_PADDING);
    column *column = rows->root.children;
    for (simdjson::ondemand::field field : document.get_object()) {
        if (!field.key().unsafe_is_equal(column->field->name))
            throw std::runtime_error("a field is out of order");
        put_value(column++, rows->count, field.value());
    }
}

template <typename Read> double time_batch(const std::vector<bytes> &batch, rows *rows, Read read)
{
    timespec start, end;
    rows_truncate(rows, 0);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
    for (bytes text : batch) {
        read(text);
        rows->count++;
    }
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
    return double(end.tv_sec - start.tv_sec) * 1e9 + double(end.tv_nsec - start.tv_nsec);
}

bool same_rows(const rows *a, const rows *b)
{
    buffer first{}, second{};
    rows_serialize(a, &first);
    rows_serialize(b, &second);
    bool same = bytes_equal(buffer_bytes(&first), buffer_bytes(&second));
    buffer_free(&first);
    buffer_free(&second);
    return same;
}

} // namespace

int main(int argc, char **argv)
{
    settings settings;
    schema *declared = nullptr;
    struct error err;
    if (argc != 3 || !settings_parse(nullptr, nullptr, &settings, &err) ||
        !schema_parse(EVENTS_COLUMNS, &declared, &err)) {
        fputs("usage: decode RECORDS SEED\n", stderr);
        return 2;
    }
    shape *shape = shape_new(declared, &settings);
    rows ours, theirs;
    rows_init(&ours, shape_schema(shape));
    rows_init(&theirs, shape_schema(shape));
    shredder *shredder = shredder_new(shape, &ours, &settings);
    simdjson::ondemand::parser parser;

    events *source = events_new(events_argument(argv[2]));
    std::vector<char> text(BATCH_RECORDS * EVENT_BYTES_MAX + JSON_PADDING_BYTES);
    std::vector<bytes> batch(BATCH_RECORDS);
    double our_ns = 0, their_ns = 0, count = 0;
    for (; count < double(events_argument(argv[1])); count += BATCH_RECORDS) {
        char *next = text.data();
        for (bytes &record : batch) {
            record = bytes_make(next, events_next(source, next));
            next += record.size;
        }
        our_ns += time_batch(batch, &ours, [&](bytes one) { shredder_run(shredder, one); });
        their_ns += time_batch(batch, &theirs,
                               [&](bytes one) { read_with_simdjson(parser, &theirs, one); });
        if (!same_rows(&ours, &theirs))
            throw std::runtime_error("the two readers disagree");
    }
    printf("tarn %.0f ns, simdjson (%s) %.0f ns for each record: %.2f times the speed\n",
           our_ns / count, simdjson::get_active_implementation()->name().c_str(), their_ns / count,
           their_ns / our_ns);
    return 0;
}
