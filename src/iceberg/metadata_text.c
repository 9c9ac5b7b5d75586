#include "iceberg/metadata_text.h"

#include <assert.h>
#define ZLIB_CONST
#include <zlib.h>

#include "iceberg/metadata.h"

enum { GZIP_WINDOW = 16 + MAX_WBITS, GZIP_MEMORY_LEVEL = 8, PIECE_BYTES = 1 << 16 };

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
    if (out->size > METADATA_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "it expands past %d MiB", METADATA_BYTES_MAX >> 20);
    return status == Z_STREAM_END || error_set(err, ERROR_CORRUPT, "its gzip stream is damaged");
}

bool metadata_read_text(struct store *store, const char *uri, struct buffer *out, struct error *err)
{
    TRY(store_get(store, uri, METADATA_BYTES_MAX, out, err));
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
