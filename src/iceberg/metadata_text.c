#include "iceberg/metadata_text.h"

#include <assert.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/checksum.h"
#include "iceberg/metadata.h"

enum { GZIP_WINDOW = 16 + MAX_WBITS, GZIP_MEMORY_LEVEL = 8, PIECE_BYTES = 1 << 16 };

/* SEAL. Iceberg's metadata has no checksum, so tarn's files end in one that JSON ignores: a line
 * break, the CRC-32C of all before it as 32 spaces (0) and tabs (1) with the lowest bit first, and
 * a line break. Whatever writes the JSON again leaves it out. */
enum { SEAL_BITS = 32, SEAL_BYTES = SEAL_BITS + 2 };

void metadata_seal(struct buffer *text)
{
    uint32_t checksum = checksum_crc32c(0, buffer_bytes(text));
    buffer_byte(text, '\n');
    for (int bit = 0; bit < SEAL_BITS; bit++)
        buffer_byte(text, checksum >> bit & 1 ? '\t' : ' ');
    buffer_byte(text, '\n');
}

static bool breaks_seal(struct bytes text)
{
    if (text.size < SEAL_BYTES)
        return false;
    const uint8_t *seal = text.data + text.size - SEAL_BYTES;
    bool is_sealed = seal[0] == '\n' && seal[SEAL_BYTES - 1] == '\n';
    uint32_t checksum = 0;
    for (int bit = 0; bit < SEAL_BITS; bit++) {
        is_sealed &= seal[1 + bit] == '\t' || seal[1 + bit] == ' ';
        checksum |= (uint32_t)(seal[1 + bit] == '\t') << bit;
    }
    return is_sealed &&
           checksum != checksum_crc32c(0, bytes_make(text.data, text.size - SEAL_BYTES));
}

static bool expand(struct bytes file, struct buffer *out, struct error *err)
{
    z_stream stream = {.next_in = file.data, .avail_in = (uInt)file.size};
    int status = inflateInit2(&stream, GZIP_WINDOW);
    while (status == Z_OK && out->size <= METADATA_BYTES_MAX) {
        stream.next_out = buffer_reserve(out, PIECE_BYTES);
        stream.avail_out = PIECE_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        out->size += PIECE_BYTES - stream.avail_out;
    }
    inflateEnd(&stream);
    assert(status != Z_MEM_ERROR); /* It must not pass for damage. */
    if (out->size > METADATA_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "it expands past %d MiB", METADATA_BYTES_MAX >> 20);
    return status == Z_STREAM_END || error_set(err, ERROR_CORRUPT, "its gzip stream is damaged");
}

bool metadata_read_text(struct store *store, const char *uri, struct buffer *out, struct error *err)
{
    TRY(store_get(store, uri, METADATA_BYTES_MAX, out, err));
    if (breaks_seal(buffer_bytes(out))) {
        error_set(err, ERROR_CORRUPT, "table metadata \"%s\" fails its checksum", uri);
        return error_hint(err, "Restore the file from a backup. If it was edited on purpose, "
                               "remove the blank line at its end.");
    }
    if (out->size < 2 || out->data[0] != 0x1f || out->data[1] != 0x8b)
        return true;
    struct buffer file = *out;
    *out = (struct buffer){0};
    bool ok = expand(buffer_bytes(&file), out, err) || error_wrap(err, "metadata \"%s\"", uri);
    buffer_free(&file);
    return ok;
}

void metadata_compress(struct bytes text, struct buffer *out)
{
    z_stream stream = {.next_in = text.data, .avail_in = (uInt)text.size};
    deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY_LEVEL,
                 Z_DEFAULT_STRATEGY);
    stream.avail_out = (uInt)deflateBound(&stream, text.size);
    stream.next_out = buffer_reserve(out, stream.avail_out);
    int status = deflate(&stream, Z_FINISH);
    assert(status == Z_STREAM_END);
    out->size += stream.total_out;
    deflateEnd(&stream);
}
