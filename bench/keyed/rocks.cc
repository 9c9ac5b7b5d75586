/* Times bare RocksDB reads of the orders' first versions, on one thread.
 *
 * Standard input has the ids to read, as native 32-bit integers. Prints the times as a line of
 * JSON, and then the first batch's rows, one a line. */
#include <endian.h>
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <span>
#include <vector>

#include "events.h"
#include "orders.h"

namespace
{

void check(const rocksdb::Status &status)
{
    if (!status.ok()) {
        fprintf(stderr, "rocks: %s\n", status.ToString().c_str());
        exit(1);
    }
}

rocksdb::Slice slice_of(const uint64_t &key)
{
    return {reinterpret_cast<const char *>(&key), sizeof key};
}

/* Every key is there, in one sorted run, so a Bloom filter would only cost time. */
rocksdb::Options tuned_options(size_t cache_bytes)
{
    rocksdb::BlockBasedTableOptions table;
    table.block_cache = rocksdb::NewLRUCache(cache_bytes);
    table.checksum = rocksdb::kXXH3;
    table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
    rocksdb::Options options;
    options.create_if_missing = true;
    options.compression = rocksdb::kNoCompression;
    options.allow_mmap_reads = cache_bytes == 0;
    table.no_block_cache = cache_bytes == 0;
    options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
    return options;
}

void load(rocksdb::DB &db, uint32_t keys)
{
    std::string path = db.GetName() + "/load";
    rocksdb::SstFileWriter writer({}, db.GetOptions(), nullptr, false);
    check(writer.Open(path));
    for (uint32_t id = 0; id < keys; id++) {
        char row[ORDER_BYTES_MAX];
        check(writer.Put(slice_of(htobe64(id)), {row, order_json(id, id, row)}));
    }
    check(writer.Finish());
    rocksdb::IngestExternalFileOptions ingest;
    ingest.move_files = true;
    check(db.IngestExternalFile({path}, ingest));
}

/* The rows stay pinned where RocksDB has them, and are not copied. */
std::vector<rocksdb::PinnableSlice> read_batch(rocksdb::DB &db, std::span<const uint64_t> keys)
{
    std::vector<rocksdb::Slice> slices(keys.size());
    std::ranges::transform(keys, slices.begin(), slice_of);
    std::vector<rocksdb::PinnableSlice> rows(keys.size());
    std::vector<rocksdb::Status> statuses(keys.size());
    db.MultiGet({}, db.DefaultColumnFamily(), keys.size(), slices.data(), rows.data(),
                statuses.data());
    std::ranges::for_each(statuses, check);
    return rows;
}

void read_all(rocksdb::DB &db, std::span<const uint64_t> keys, size_t batch)
{
    for (size_t at = 0; at < keys.size(); at += batch)
        read_batch(db, keys.subspan(at, std::min(batch, keys.size() - at)));
}

} // namespace

int main(int argc, char **argv)
{
    if (argc != 5 || events_argument(argv[3]) == 0) {
        fputs("usage: rocks FOLDER KEYS BATCH CACHE_MIB < IDS\n", stderr);
        return 2;
    }
    size_t batch = events_argument(argv[3]);
    std::vector<uint64_t> keys;
    for (uint32_t id; fread(&id, sizeof id, 1, stdin) == 1;)
        keys.push_back(htobe64(id));

    rocksdb::DB *opened;
    check(rocksdb::DB::Open(tuned_options(events_argument(argv[4]) << 20), argv[1], &opened));
    std::unique_ptr<rocksdb::DB> db(opened);
    load(*db, static_cast<uint32_t>(events_argument(argv[2])));

    /* The first half warms the caches. */
    std::span<const uint64_t> all(keys);
    read_all(*db, all.first(all.size() / 2), batch);
    auto start = std::chrono::steady_clock::now();
    clock_t cpu_start = clock();
    read_all(*db, all.subspan(all.size() / 2), batch);
    std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
    printf("{\"cpu_seconds\": %f, \"wall_seconds\": %f}\n",
           static_cast<double>(clock() - cpu_start) / CLOCKS_PER_SEC, wall.count());

    for (const auto &row : read_batch(*db, all.first(std::min(batch, all.size()))))
        puts(row.ToString().c_str());
    return 0;
}
