#include "table/spill.h"

#include <assert.h>
#include <lz4.h>

#include "base/checksum.h"

enum { WRITE_BYTES = 256 << 10 };

static bool write_waiting(struct spill *spill, struct error *err)
{
    struct bytes waiting = buffer_bytes(&spill->waiting);
    spill->waiting.size = 0;
    return waiting.size == 0 || upload_append(spill->upload, waiting, err);
}

bool spill_add(struct spill *spill, struct store *store, struct workbench *bench,
               const struct rows *rows, struct spilled *out, struct error *err)
{
    if (!spill->upload)
        spill->upload = upload_new(store);
    bench->plain.size = 0;
    rows_serialize(rows, &bench->plain);
    assert(bench->plain.size <= LZ4_MAX_INPUT_SIZE);

    int bound = LZ4_compressBound((int)bench->plain.size);
    uint8_t *packed = buffer_reserve(&spill->waiting, (size_t)bound);
    enum { ACCELERATION = 8 }; /* It is read once, so speed counts for more than size. */
    int size = LZ4_compress_fast((const char *)bench->plain.data, (char *)packed,
                                 (int)bench->plain.size, bound, ACCELERATION);
    assert(size > 0);
    *out = (struct spilled){.offset = upload_size(spill->upload) + spill->waiting.size,
                            .size_bytes = (uint32_t)size,
                            .plain_bytes = (uint32_t)bench->plain.size,
                            .checksum = checksum_crc32c(0, bytes_make(packed, (size_t)size))};
    spill->waiting.size += (size_t)size;
    return spill->waiting.size < WRITE_BYTES || write_waiting(spill, err);
}

bool spill_flush(struct spill *spill, struct error *err)
{
    bool ok = write_waiting(spill, err);
    buffer_free(&spill->waiting);
    return ok;
}

bool spill_read(const struct spill *spill, struct workbench *bench, struct spilled spilled,
                struct rows *rows, struct error *err)
{
    bench->packed.size = 0;
    bench->plain.size = 0;
    uint8_t *packed = buffer_extend(&bench->packed, spilled.size_bytes);
    uint8_t *plain = buffer_extend(&bench->plain, spilled.plain_bytes);
    TRY(upload_read(spill->upload, spilled.offset, packed, spilled.size_bytes, err));
    if (checksum_crc32c(0, buffer_bytes(&bench->packed)) != spilled.checksum ||
        LZ4_decompress_safe((const char *)packed, (char *)plain, (int)spilled.size_bytes,
                            (int)spilled.plain_bytes) != (int)spilled.plain_bytes) {
        error_format(err, ERROR_CORRUPT, "a spill file did not read back as it was written");
        return error_hint(err, "Check the disk. The rows are made again from the journal.");
    }
    rows_deserialize(rows, buffer_bytes(&bench->plain));
    return true;
}

void spill_free(struct spill *spill)
{
    upload_free(spill->upload);
    buffer_free(&spill->waiting);
    *spill = (struct spill){0};
}
