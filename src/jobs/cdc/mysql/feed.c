#include "jobs/cdc/mysql/feed.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/cdc/mysql/connector.h"
#include "jobs/cdc/mysql/event.h"
#include "jobs/cdc/mysql/link.h"

enum { SIZE_BYTES = 4, TYPE_AT = 4 };

struct feed {
    struct mysql_link link; /* the thread's, while it runs */
    int socket;             /* a duplicate: the library closes its own when a read fails */
    int bell;
    pthread_t thread;
    bool has_thread;

    struct buffer batch; /* events, each after its size */
    size_t batch_read;
    uint64_t groups_taken;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_room;
    struct buffer arrived;
    uint64_t groups_arrived;
    bool has_rung;
    bool is_closing;
    struct error failure;
};

static bool read_event(struct feed *feed, struct bytes *out, struct error *err)
{
    MYSQL *handle = feed->link.handle;
    unsigned long size = connector.mysql_net_read_packet(handle);
    if (size == packet_error) {
        link_explain(&feed->link, err);
        return false;
    }
    if (size <= BINLOG_HEADER_BYTES || handle->net.read_pos[0] != 0)
        return error_set(err, ERROR_UNAVAILABLE, "the server has stopped sending its binlog");
    *out = bytes_make(handle->net.read_pos + 1, size - 1);
    return true;
}

/* Reads one event, and gives whether to go on. */
static bool receive(struct feed *feed)
{
    struct bytes event;
    struct error err;
    bool ok = read_event(feed, &event, &err);
    pthread_mutex_lock(&feed->lock);
    if (ok) {
        store_le32(buffer_extend(&feed->arrived, SIZE_BYTES), (uint32_t)event.size);
        buffer_append(&feed->arrived, event.data, event.size);
        feed->groups_arrived += binlog_event_opens_group(event.data[TYPE_AT]);
    } else {
        feed->failure = err;
    }
    if (!feed->has_rung)
        feed->has_rung = eventfd_write(feed->bell, 1) == 0;
    while (feed->arrived.size >= FEED_AHEAD_BYTES && !feed->is_closing)
        pthread_cond_wait(&feed->has_room, &feed->lock);
    ok = ok && !feed->is_closing;
    pthread_mutex_unlock(&feed->lock);
    return ok;
}

static void *receive_all(void *feed)
{
    while (receive(feed)) {
    }
    return NULL;
}

static bool ask_for_binlog(struct feed *feed, uint32_t replica_id, const char *file,
                           uint32_t offset, struct error *err)
{
    /* We understand checksums and MariaDB's GTIDs. Heartbeats, in nanoseconds, break the silence.
     */
    TRY(link_run(&feed->link,
                 "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', "
                 "@master_heartbeat_period = 5000000000, @source_heartbeat_period = 5000000000, "
                 "@mariadb_slave_capability = 4",
                 err));
    MARIADB_RPL *request = connector.mariadb_rpl_init_ex(feed->link.handle, MARIADB_RPL_VERSION);
    bool ok = request != NULL;
    if (ok) {
        connector.mariadb_rpl_optionsv(request, MARIADB_RPL_FILENAME, file, strlen(file));
        connector.mariadb_rpl_optionsv(request, MARIADB_RPL_START, (unsigned long)offset);
        connector.mariadb_rpl_optionsv(request, MARIADB_RPL_SERVER_ID, replica_id);
        ok = connector.mariadb_rpl_open(request) == 0;
        connector.mariadb_rpl_close(request);
    }
    if (!ok)
        link_explain(&feed->link, err);
    return ok;
}

static bool start(struct feed *feed, struct error *err)
{
    feed->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (feed->bell < 0 || (feed->socket = dup(connector.mysql_get_socket(feed->link.handle))) < 0)
        return error_errno(err, errno, "cannot read the binlog");
    if (!receive(feed)) {
        *err = feed->failure;
        return false;
    }
    int number = pthread_create(&feed->thread, NULL, receive_all, feed);
    feed->has_thread = number == 0;
    return feed->has_thread || error_errno(err, number, "cannot start a thread for the binlog");
}

bool feed_open(const struct cdc_options *options, uint32_t replica_id, const char *file,
               uint32_t offset, struct feed **out, struct error *err)
{
    struct feed *feed = mem_zalloc(1, sizeof *feed);
    feed->socket = feed->bell = -1;
    pthread_mutex_init(&feed->lock, NULL);
    pthread_cond_init(&feed->has_room, NULL);
    if (!link_open(&feed->link, options, err) ||
        !ask_for_binlog(feed, replica_id, file, offset, err) || !start(feed, err)) {
        feed_close(feed);
        return false;
    }
    *out = feed;
    return true;
}

void feed_close(struct feed *feed)
{
    if (!feed)
        return;
    if (feed->has_thread) {
        pthread_mutex_lock(&feed->lock);
        feed->is_closing = true;
        pthread_cond_signal(&feed->has_room);
        pthread_mutex_unlock(&feed->lock);
        shutdown(feed->socket, SHUT_RDWR);
        pthread_join(feed->thread, NULL);
    }
    link_close(&feed->link);
    if (feed->socket >= 0)
        close(feed->socket);
    if (feed->bell >= 0)
        close(feed->bell);
    pthread_cond_destroy(&feed->has_room);
    pthread_mutex_destroy(&feed->lock);
    buffer_free(&feed->batch);
    buffer_free(&feed->arrived);
    free(feed);
}

static bool take_batch(struct feed *feed, struct error *err)
{
    if (feed->batch.capacity > 4 * FEED_AHEAD_BYTES)
        buffer_free(&feed->batch);
    struct buffer empty = feed->batch;
    empty.size = feed->batch_read = 0;
    pthread_mutex_lock(&feed->lock);
    feed->batch = feed->arrived;
    feed->arrived = empty;
    pthread_cond_signal(&feed->has_room);
    bool has_failed = feed->batch.size == 0 && feed->failure.code != ERROR_NONE;
    if (has_failed) {
        *err = feed->failure;
    } else if (feed->batch.size == 0 && feed->has_rung) {
        eventfd_read(feed->bell, &(eventfd_t){0});
        feed->has_rung = false;
    }
    pthread_mutex_unlock(&feed->lock);
    return !has_failed;
}

bool feed_next(struct feed *feed, struct bytes *out, struct error *err)
{
    *out = (struct bytes){0};
    if (feed->batch_read == feed->batch.size)
        TRY(take_batch(feed, err));
    if (feed->batch.size == 0)
        return true;
    const uint8_t *at = feed->batch.data + feed->batch_read;
    *out = bytes_make(at + SIZE_BYTES, load_le32(at));
    feed->batch_read += SIZE_BYTES + out->size;
    feed->groups_taken += binlog_event_opens_group(out->data[TYPE_AT]);
    return true;
}

int feed_descriptor(const struct feed *feed)
{
    return feed->bell;
}

uint64_t feed_groups_ahead(struct feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    uint64_t count = feed->groups_arrived - feed->groups_taken;
    pthread_mutex_unlock(&feed->lock);
    return count;
}
