// tarn's key index beside RocksDB, given the same work: look up each distinct key of a batch of
// changes, store the batch, and make it durable now and then. Prints the CPU time of all threads.
//
//   index FOLDER [CASE...]
//
// Without a CASE it runs all but "large". It works in a new folder inside FOLDER, and deletes that.
#include <fcntl.h>
#include <malloc.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <vector>

using std::atomic_size_t;
extern "C" {
#include "index/index.h"
}

namespace
{

constexpr size_t BATCH_CHANGES = 200000;
constexpr size_t BATCHES_PER_COMMIT = 5;
constexpr size_t FIND_KEYS = 256;
constexpr size_t ROW_BYTES = 150;
constexpr size_t MB = 1000000;

enum Choice { IN_TURN, UNIFORM, SKEWED };

struct Case {
    const char *name;
    bool rocksdb;
    Choice choice;
    size_t budget_mb;
    bool hot;
};

constexpr Case CASES[] = {
    {"uniform", false, UNIFORM, 400, false},     {"skewed", false, SKEWED, 400, false},
    {"uniform-96", false, UNIFORM, 96, false},   {"skewed-96", false, SKEWED, 96, false},
    {"hot", false, UNIFORM, 400, true},          {"rocksdb", true, UNIFORM, 400, true},
    {"rocksdb-skewed", true, SKEWED, 400, true},
};

double seconds(clockid_t clock)
{
    timespec now;
    clock_gettime(clock, &now);
    return double(now.tv_sec) + double(now.tv_nsec) / 1e9;
}

struct Cost {
    double cpu = 0, wall = 0;

    template <typename Work> void add(Work work)
    {
        cpu -= seconds(CLOCK_PROCESS_CPUTIME_ID);
        wall -= seconds(CLOCK_MONOTONIC);
        work();
        cpu += seconds(CLOCK_PROCESS_CPUTIME_ID);
        wall += seconds(CLOCK_MONOTONIC);
    }
};

uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

// Batches of distinct keys, as a table writer's overlay leaves them. A row starts with its key.
class Workload
{
    std::vector<bool> taken;
    std::vector<uint8_t> rows = std::vector<uint8_t>(BATCH_CHANGES * ROW_BYTES, 'r');
    uint64_t turn = 0;

  public:
    std::vector<digest> keys;
    std::vector<index_entry> entries;

    explicit Workload(size_t key_count) : taken(key_count)
    {
    }

    void next(Choice choice)
    {
        keys.clear();
        entries.clear();
        std::fill(taken.begin(), taken.end(), false);
        for (size_t i = 0; i < BATCH_CHANGES; i++, turn++) {
            uint64_t random = mix(turn + 0x9e3779b97f4a7c15);
            uint64_t number = (choice == IN_TURN ? turn : random) % taken.size();
            if (choice == SKEWED) // Half the changes go to a sixteenth of the keys.
                number = uint64_t(std::pow(std::ldexp(random >> 11, -53), 4) * taken.size());
            if (taken[number])
                continue;
            taken[number] = true;
            keys.push_back({mix(2 * number + 1), mix(2 * number + 2)});
            uint8_t *row = &rows[entries.size() * ROW_BYTES];
            memcpy(row, &keys.back(), sizeof(digest));
            entries.push_back({keys.back(), {1, uint32_t(turn)}, {row, ROW_BYTES}});
        }
    }
};

void check_row(const digest &key, const void *row, size_t size)
{
    if (size != ROW_BYTES || memcmp(row, &key, sizeof key) != 0)
        throw std::runtime_error("a wrong row");
}

struct Store {
    virtual ~Store() = default;
    // Returns how many it found.
    virtual size_t find(const digest *keys, size_t count, bool with_rows) = 0;
    virtual void add(std::vector<index_entry> &entries) = 0;
    virtual void merge() = 0;
    virtual void commit() = 0;
};

class Tarn : public Store
{
    index_budget budget;
    index_options options;
    struct index *opened = nullptr;
    buffer row = {};
    error err = {};
    unsigned tag = 0;

    void check(bool ok) const
    {
        if (!ok)
            throw std::runtime_error(err.message);
    }

  public:
    Tarn(const std::string &folder, size_t budget_mb, bool hot)
        : budget{budget_mb * MB, {0}}, options{io_system(), folder.c_str(), &budget, hot}
    {
        check(index_create(&options, &opened, &err));
    }

    ~Tarn() override
    {
        index_close(opened);
        buffer_free(&row);
    }

    size_t find(const digest *keys, size_t count, bool with_rows) override
    {
        index_hit hits[FIND_KEYS];
        check(index_find(opened, keys, count, hits, &err));
        if (with_rows)
            index_expect_rows(opened, hits, count);
        size_t found = 0;
        for (size_t i = 0; i < count; i++) {
            found += hits[i].found;
            if (with_rows && hits[i].found) {
                row.size = 0;
                check(index_read_row(opened, &hits[i], &row, &err));
                check_row(keys[i], row.data, row.size);
            }
        }
        return found;
    }

    void add(std::vector<index_entry> &entries) override
    {
        check(index_add(opened, entries.data(), entries.size(), &err));
    }

    void merge() override
    {
        while (index_wants_merging(opened))
            check(index_merge(opened, 4 * MB, &err));
    }

    void commit() override
    {
        check(index_prepare(opened, std::to_string(++tag).c_str(), {}, &err));
        index_commit(opened, 0);
    }

    void close()
    {
        index_close(opened);
        opened = nullptr;
    }

    void open()
    {
        check(index_open(&options, std::to_string(tag).c_str(), &opened, &row, &err));
    }
};

// Spared its log, its memtable and compression: each batch is sorted and ingested as a file. It has
// Bloom filters, hashed blocks, tiered compaction, and the whole budget as its block cache.
class Rocks : public Store
{
    rocksdb::Options options;
    std::unique_ptr<rocksdb::DB> db;

    static void check(const rocksdb::Status &status)
    {
        if (!status.ok())
            throw std::runtime_error(status.ToString());
    }

    static rocksdb::Slice slice_of(const digest &key)
    {
        return {reinterpret_cast<const char *>(&key), sizeof key};
    }

  public:
    Rocks(const std::string &folder, size_t budget_mb)
    {
        rocksdb::BlockBasedTableOptions table;
        table.block_cache = rocksdb::NewLRUCache(budget_mb * MB);
        table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(12));
        table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
        table.checksum = rocksdb::kXXH3;
        options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
        options.create_if_missing = true;
        options.compression = rocksdb::kNoCompression;
        options.compaction_style = rocksdb::kCompactionStyleUniversal;
        options.level0_file_num_compaction_trigger = 8;
        rocksdb::DB *made = nullptr;
        check(rocksdb::DB::Open(options, folder, &made));
        db.reset(made);
    }

    size_t find(const digest *keys, size_t count, bool) override
    {
        rocksdb::Slice slices[FIND_KEYS];
        rocksdb::PinnableSlice values[FIND_KEYS];
        rocksdb::Status statuses[FIND_KEYS];
        std::transform(keys, keys + count, slices, slice_of);
        db->MultiGet({}, db->DefaultColumnFamily(), count, slices, values, statuses);
        size_t found = 0;
        for (size_t i = 0; i < count; i++) {
            if (statuses[i].IsNotFound())
                continue;
            check(statuses[i]);
            check_row(keys[i], values[i].data(), values[i].size() - sizeof(place));
            found++;
        }
        return found;
    }

    void add(std::vector<index_entry> &entries) override
    {
        std::sort(entries.begin(), entries.end(), [](const index_entry &a, const index_entry &b) {
            return memcmp(&a.key, &b.key, sizeof a.key) < 0;
        });
        std::string path = db->GetName() + "/batch";
        rocksdb::SstFileWriter writer({}, options, nullptr, false);
        check(writer.Open(path));
        for (const index_entry &entry : entries) {
            char value[ROW_BYTES + sizeof(place)];
            memcpy(value, entry.row.data, ROW_BYTES);
            memcpy(value + ROW_BYTES, &entry.place, sizeof(place));
            check(writer.Put(slice_of(entry.key), {value, sizeof value}));
        }
        check(writer.Finish());
        rocksdb::IngestExternalFileOptions ingest;
        ingest.move_files = true;
        ingest.write_global_seqno = false;
        check(db->IngestExternalFile({path}, ingest));
    }

    // Waits, so that compaction is charged here and to nothing else.
    void merge() override
    {
        for (uint64_t running = 1; running;) {
            usleep(10000);
            db->GetIntProperty("rocksdb.num-running-compactions", &running);
        }
    }

    void commit() override // Ingesting a file has synced it.
    {
    }
};

size_t find_all(Store &store, const std::vector<digest> &keys, bool with_rows)
{
    size_t found = 0;
    for (size_t at = 0; at < keys.size(); at += FIND_KEYS)
        found += store.find(&keys[at], std::min(FIND_KEYS, keys.size() - at), with_rows);
    return found;
}

void run_changes(const char *name, Store &store, Workload &workload, Choice choice, size_t changes,
                 bool with_rows)
{
    Cost find, add, merge, commit;
    size_t found = 0;
    for (size_t batch = 1; batch <= changes / BATCH_CHANGES; batch++) {
        workload.next(choice);
        find.add([&] { found += find_all(store, workload.keys, with_rows); });
        add.add([&] { store.add(workload.entries); });
        merge.add([&] { store.merge(); });
        if (batch % BATCHES_PER_COMMIT == 0)
            commit.add([&] { store.commit(); });
    }
    double ns = 1e9 / double(changes);
    printf("%-15s %5.0f ns a change: find %.0f, add %.0f, merge %.0f, commit %.0f; "
           "elapsed %.0f; %zu found\n",
           name, (find.cpu + add.cpu + merge.cpu + commit.cpu) * ns, find.cpu * ns, add.cpu * ns,
           merge.cpu * ns, commit.cpu * ns, (find.wall + add.wall + merge.wall + commit.wall) * ns,
           found);
}

// Other keys first, so that the page cache is warm but the measured rows are not in a CPU's cache.
void run_reads(const char *name, Store &store, Workload &workload)
{
    Cost cost;
    size_t found = 0;
    for (int round = 0; round < 5; round++) {
        workload.next(UNIFORM);
        cost = {};
        cost.add([&] { found = find_all(store, workload.keys, true); });
    }
    printf("%-15s %5.0f ns a row read\n", name, cost.cpu * 1e9 / double(found));
}

void report_disk(const char *name, const std::string &folder)
{
    size_t bytes = 0, files = 0;
    for (const auto &file : std::filesystem::directory_iterator(folder)) {
        bytes += file.file_size();
        files++;
    }
    printf("%-15s %5zu MB in %zu files\n", name, bytes / MB, files);
}

void drop_page_cache(const std::string &folder)
{
    for (const auto &file : std::filesystem::directory_iterator(folder)) {
        int descriptor = open(file.path().c_str(), O_RDONLY);
        posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
        close(descriptor);
    }
}

void run_case(const Case &chosen, const std::string &folder)
{
    Workload workload(5000000);
    std::unique_ptr<Store> store;
    if (chosen.rocksdb)
        store = std::make_unique<Rocks>(folder, chosen.budget_mb);
    else
        store = std::make_unique<Tarn>(folder, chosen.budget_mb, chosen.hot);
    run_changes(chosen.name, *store, workload, chosen.choice, 10000000, chosen.hot);
    if (chosen.hot && chosen.choice == UNIFORM)
        run_reads(chosen.name, *store, workload);
    store.reset();
    report_disk(chosen.name, folder);
}

void run_large(const std::string &folder)
{
    constexpr size_t KEYS = 50000000;
    Workload workload(KEYS);
    Tarn store(folder, 400, false);
    run_changes("large, filling", store, workload, IN_TURN, KEYS, false);
    run_changes("large, warm", store, workload, UNIFORM, 10000000, false);
    report_disk("large", folder);
    store.close();
    drop_page_cache(folder);
    Cost open;
    open.add([&] { store.open(); });
    printf("%-15s %5.0f ms to open\n", "large, cold", open.wall * 1e3);
    run_changes("large, cold", store, workload, UNIFORM, 1000000, false);
    run_changes("large, after", store, workload, UNIFORM, 4000000, false);
}

} // namespace

int main(int argc, char **argv)
{
    std::string folder = argc > 1 ? std::string(argv[1]) + "/index-XXXXXX" : "";
    if (!mkdtemp(folder.data())) {
        fputs("usage: index FOLDER [CASE...], where FOLDER exists\n", stderr);
        return 2;
    }
    mallopt(M_MMAP_THRESHOLD, 4 << 20); // As in the node.
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    auto named = [&](std::string_view name) { return std::count(argv + 2, argv + argc, name) > 0; };
    int status = 0;
    try {
        for (const Case &each : CASES) {
            if (argc == 2 || named(each.name))
                run_case(each, folder + "/store");
            std::filesystem::remove_all(folder + "/store");
        }
        if (named("large"))
            run_large(folder + "/store");
    } catch (const std::exception &failure) {
        fprintf(stderr, "index: %s\n", failure.what());
        status = 1;
    }
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
    return status;
}
