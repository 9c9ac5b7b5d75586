/* The pages about the node itself. */
#include <dirent.h>
#include <sys/resource.h>

#include "base/metrics.h"
#include "http/exchange.h"
#include "http/handlers.h"
#include "scheduler/scheduler.h"
#include "stream/progress.h"
#include "stream/stream.h"
#include "table/tables.h"
#include "workers/workers.h"

/* folder.cmake turns the file into a list of its bytes. */
static const uint8_t openapi[] = {
#include "openapi.json.inc"
};

static void reply_copy(struct http_request *request, const char *content_type, struct bytes text)
{
    struct buffer body = {0};
    buffer_append(&body, text.data, text.size);
    http_reply(request, 200, content_type, &body);
}

void site_openapi(struct http_request *request)
{
    reply_copy(request, HTTP_JSON, bytes_of((const char *)openapi));
}

void site_health(struct http_request *request)
{
    reply_copy(request, HTTP_TEXT, bytes_of("ok\n"));
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* The kernel answers this from memory. */
static size_t count_open_files(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return count;
}

static void process_metrics(const struct http_server *server, struct buffer *out)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    struct rusage usage = {0};
    size_t resident_bytes = 0;
    getrusage(RUSAGE_SELF, &usage);
    uv_resident_set_memory(&resident_bytes);
    metrics_family(out, "tarn_build_info", METRIC_GAUGE, "The version, as a label.");
    metrics_sample(out, "tarn_build_info", 1, "version", TARN_VERSION, NULL);
    metrics_single(out, "process_cpu_seconds_total", METRIC_COUNTER,
                   "User and system time of the node, without its workers.",
                   seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
    metrics_single(out, "process_resident_memory_bytes", METRIC_GAUGE, "Resident memory.",
                   (double)resident_bytes);
    metrics_single(out, "process_open_fds", METRIC_GAUGE, "Open files and sockets.",
                   (double)count_open_files());
    metrics_single(out, "process_max_fds", METRIC_GAUGE, "The system's limit on them.",
                   (double)files.rlim_cur);
    metrics_single(out, "process_start_time_seconds", METRIC_GAUGE,
                   "When the node began to serve, as Unix time.", (double)server->opened_ms / 1000);
}

void site_metrics(struct http_request *request)
{
    const struct http_services *services = request->services;
    struct buffer body = {0};
    stream_metrics(services->stream, &body);
    progress_metrics(services->stream, services->catalog, &body);
    tables_metrics(services->tables, &body);
    workers_metrics(services->workers, &body);
    scheduler_metrics(services->scheduler, &body);
    if (services->metrics)
        services->metrics(services->metrics_context, &body);
    server_metrics(request->server, &body);
    process_metrics(request->server, &body);
    http_reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", &body);
}
