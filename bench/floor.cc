// The floor: the CPU time that a checksum, a JSON parse and zstd level 1 take over the benchmark's
// events, each by the fastest library at hand, with no network, disk or table. Prints one JSON
// line.
#include <isa-l/crc.h>
#include <simdjson.h>
#include <zstd.h>

#include <cinttypes>
#include <cstdio>
#include <ctime>
#include <stdexcept>
#include <vector>

#include "events.h"

namespace
{

// A producer's batch, which stays in the cache from one step to the next.
constexpr size_t BATCH_BYTES = 1000000;

struct Batch {
    std::vector<char> bytes =
        std::vector<char>(BATCH_BYTES + EVENT_BYTES_MAX + simdjson::SIMDJSON_PADDING);
    size_t size = 0;

    // Fills the batch with JSON lines, and returns how many.
    uint64_t fill(events *source, uint64_t limit)
    {
        uint64_t count = 0;
        for (size = 0; count < limit && size < BATCH_BYTES; count++) {
            size += events_next(source, &bytes[size]);
            bytes[size++] = '\n';
        }
        return count;
    }
};

double cpu_seconds()
{
    timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return double(now.tv_sec) + double(now.tv_nsec) / 1e9;
}

template <typename Step> double timed(Step step)
{
    double start = cpu_seconds();
    step();
    return cpu_seconds() - start;
}

// On-demand parsing skips what nobody asks for, so ask for every value.
uint64_t read_value(simdjson::ondemand::value value)
{
    switch (value.type()) {
    case simdjson::ondemand::json_type::string:
        return std::string_view(value.get_string()).size();
    case simdjson::ondemand::json_type::number:
        return uint64_t(value.get_number().value().as_double());
    case simdjson::ondemand::json_type::boolean:
        return bool(value.get_bool());
    default:
        return bool(value.is_null());
    }
}

uint64_t parse(simdjson::ondemand::parser &parser, const Batch &batch)
{
    uint64_t digest = 0;
    simdjson::ondemand::document_stream stream =
        parser.iterate_many(batch.bytes.data(), batch.size, batch.bytes.size());
    for (auto document : stream)
        for (auto field : document.get_object())
            digest += read_value(field.value());
    return digest;
}

} // namespace

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: floor RECORDS SEED\n", stderr);
        return 2;
    }
    events *source = events_new(events_argument(argv[2]));
    Batch batch;
    simdjson::ondemand::parser parser;
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    std::vector<char> packed(ZSTD_compressBound(batch.bytes.size()));

    double checksum_seconds = 0, parse_seconds = 0, zstd_seconds = 0;
    uint64_t bytes = 0, digest = 0; // The digest is printed so that no step is optimised away.
    for (uint64_t left = events_argument(argv[1]); left > 0;) {
        uint64_t count = batch.fill(source, left);
        left -= count;
        bytes += batch.size - count;
        auto *data = reinterpret_cast<unsigned char *>(batch.bytes.data());
        checksum_seconds += timed([&] { digest += crc32_iscsi(data, int(batch.size), 0); });
        parse_seconds += timed([&] { digest += parse(parser, batch); });
        zstd_seconds += timed([&] {
            size_t size =
                ZSTD_compressCCtx(zstd, packed.data(), packed.size(), data, batch.size, 1);
            if (ZSTD_isError(size))
                throw std::runtime_error(ZSTD_getErrorName(size));
        });
    }
    printf("{\"bytes\": %" PRIu64 ", \"digest\": %" PRIu64 ", \"kernel\": \"%s\", \"seconds\": "
           "{\"CRC-32C\": %.6f, \"simdjson\": %.6f, \"zstd level 1\": %.6f}}\n",
           bytes, digest, simdjson::get_active_implementation()->name().c_str(), checksum_seconds,
           parse_seconds, zstd_seconds);
    ZSTD_freeCCtx(zstd);
    events_free(source);
    return 0;
}
