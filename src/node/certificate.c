#include "node/certificate.h"

#include <stdio.h>

#include "base/log.h"
#include "base/metrics.h"
#include "tls/identity.h"

static bool read_files(const struct node_config *config, struct tls_identity **out,
                       struct error *err)
{
    struct io *io = io_system();
    return tls_identity_open(config->tls_cert, config->tls_key, io->wall_ms(io), out, err);
}

static void read_again(struct call *call)
{
    struct certificate *certificate = CONTAINER_OF(call, struct certificate, reload);
    read_files(certificate->config, &certificate->fresh, &certificate->error);
}

static void on_hangup(uv_signal_t *handle, int number);

static void on_read(struct call *call)
{
    struct certificate *certificate = CONTAINER_OF(call, struct certificate, reload);
    if (certificate->state == RELOAD_STOPPED)
        return;
    if (certificate->fresh) {
        tls_identity_replace(certificate->identity, certificate->fresh);
        log_info("reloaded the certificate from \"%s\"", certificate->config->tls_cert);
    } else {
        log_error(&certificate->error, "keeping the old certificate");
    }
    certificate->fresh = NULL;
    bool is_due = certificate->state == RELOAD_READING_AND_DUE;
    certificate->state = RELOAD_IDLE;
    if (is_due)
        on_hangup(&certificate->hangup, SIGHUP);
}

static void on_hangup(uv_signal_t *handle, int number)
{
    (void)number;
    struct certificate *certificate = CONTAINER_OF(handle, struct certificate, hangup);
    bool is_idle = certificate->state == RELOAD_IDLE;
    certificate->state = is_idle ? RELOAD_READING : RELOAD_READING_AND_DUE;
    if (is_idle)
        runtime_call(certificate->runtime, &certificate->reload, read_again, on_read);
}

bool certificate_open(struct certificate *certificate, uv_loop_t *loop,
                      const struct runtime *runtime, const struct node_config *config,
                      struct error *err)
{
    if (!config->tls_cert)
        return true;
    TRY(read_files(config, &certificate->identity, err));
    certificate->runtime = runtime;
    certificate->config = config;
    uv_signal_init(loop, &certificate->hangup);
    uv_signal_start(&certificate->hangup, on_hangup, SIGHUP);
    return true;
}

void certificate_stop(struct certificate *certificate)
{
    if (!certificate->identity)
        return;
    certificate->state = RELOAD_STOPPED;
    uv_close((uv_handle_t *)&certificate->hangup, NULL);
    signal(SIGHUP, SIG_IGN);
}

void certificate_close(struct certificate *certificate)
{
    tls_identity_close(certificate->fresh);
    tls_identity_close(certificate->identity);
}

bool certificate_covers(const struct certificate *certificate, const char *host)
{
    return !certificate->identity || tls_identity_names(certificate->identity, host);
}

void certificate_mend_host(const struct certificate *certificate, char host[HOST_BYTES])
{
    if (!certificate_covers(certificate, host) && tls_identity_host(certificate->identity))
        snprintf(host, HOST_BYTES, "%s", tls_identity_host(certificate->identity));
}

void certificate_address(const struct certificate *certificate, const struct reservation *port,
                         const struct node_config *config, char out[ENDPOINT_TEXT_BYTES])
{
    struct endpoint address = port->local;
    if (!certificate_covers(certificate, address.host)) {
        if (port->reach == REACH_LOOPBACK && certificate_covers(certificate, "localhost"))
            snprintf(address.host, HOST_BYTES, "localhost");
        else if (*config->advertise.host)
            memcpy(address.host, config->advertise.host, HOST_BYTES);
        certificate_mend_host(certificate, address.host);
    }
    endpoint_format(&address, out);
}

const char *certificate_ca_file(const struct certificate *certificate)
{
    bool has_root = certificate->identity && tls_identity_has_root(certificate->identity);
    return has_root ? certificate->config->tls_cert : NULL;
}

void certificate_metrics(const struct certificate *certificate, struct buffer *out)
{
    if (certificate->identity)
        metrics_single(out, "tarn_tls_certificate_expiry_seconds", METRIC_GAUGE,
                       "When the certificate expires, since 1970.",
                       (double)tls_identity_expires_ms(certificate->identity) / 1000);
}
