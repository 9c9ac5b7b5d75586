/* The counts of requests. They lie in a mapped file, so that a node's metrics include its workers'.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/metrics.h"
#include "storage/s3/internal.h"

enum { COUNTERS_BYTES = sizeof(atomic_uint_fast64_t) * S3_OPERATION_COUNT * S3_COUNTER_COUNT };

bool s3_counters_open(struct s3_client *client, const char *folder, struct error *err)
{
    const char *path = arena_printf(&client->arena, "%s/counters", folder);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return error_errno(err, errno, "cannot open \"%s\"", path);
    void *counters = MAP_FAILED;
    int number = posix_fallocate(descriptor, 0, COUNTERS_BYTES);
    if (number == 0) {
        counters = mmap(NULL, COUNTERS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        number = errno;
    }
    close(descriptor);
    if (counters == MAP_FAILED)
        return error_errno(err, number, "cannot map \"%s\"", path);
    client->counters = counters;
    return true;
}

void s3_counters_close(struct s3_client *client)
{
    if (client->counters)
        munmap((void *)client->counters, COUNTERS_BYTES);
}

void s3_reset_metrics(struct s3 *s3)
{
    for (size_t operation = 0; operation < S3_OPERATION_COUNT; operation++)
        for (size_t counter = 0; counter < S3_COUNTER_COUNT; counter++)
            s3_client_of(s3)->counters[operation][counter] = 0;
}

void s3_metrics(struct s3 *s3, struct buffer *out)
{
    static const char *const families[S3_COUNTER_COUNT][2] = {
        [S3_REQUESTS] = {"tarn_s3_requests_total", "Requests to S3, retries included."},
        [S3_RETRIES] = {"tarn_s3_retries_total", "Requests to S3 that repeated another."},
        [S3_FAILURES] = {"tarn_s3_failures_total", "Requests to S3 that failed for good."},
        [S3_SENT] = {"tarn_s3_sent_bytes_total", "Bytes of bodies sent to S3."},
        [S3_RECEIVED] = {"tarn_s3_received_bytes_total", "Bytes of bodies received from S3."},
    };
    struct s3_client *client = s3_client_of(s3);
    for (size_t counter = 0; counter < S3_COUNTER_COUNT; counter++) {
        metrics_family(out, families[counter][0], METRIC_COUNTER, families[counter][1]);
        for (size_t operation = 0; operation < S3_OPERATION_COUNT; operation++)
            metrics_sample(out, families[counter][0], (double)client->counters[operation][counter],
                           "operation", s3_operations[operation].label, NULL);
    }
}
