#include "tls/identity.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <time.h>

#include "base/io.h"
#include "base/memory.h"

/* For TLS 1.2; all of 1.3's are of this kind. */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

enum { PEM_BYTES_MAX = 1 << 20, SECURITY_LEVEL = 2 /* 112 bits: RSA of 2,048 */ };

struct tls_identity {
    SSL_CTX *context;
    char *host;
    int64_t expires_ms;
    bool has_root;
};

static const char *last_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return reason ? reason : "unknown reason";
}

/* Without this OpenSSL would ask on the terminal. */
static int refuse_passphrase(char *out, int size, int writes, void *was_asked)
{
    (void)out, (void)size, (void)writes;
    *(bool *)was_asked = true;
    return -1;
}

static int64_t time_ms(const ASN1_TIME *time)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) * 1000 : 0;
}

static bool check_dates(const X509 *cert, int64_t now_ms, struct error *err)
{
    int64_t from_ms = time_ms(X509_get0_notBefore(cert));
    int64_t until_ms = time_ms(X509_get0_notAfter(cert));
    if (from_ms <= now_ms && now_ms <= until_ms)
        return true;
    bool is_early = now_ms < from_ms;
    char text[32];
    time_t seconds = (is_early ? from_ms : until_ms) / 1000;
    strftime(text, sizeof text, "%F %T UTC", gmtime_r(&seconds, &(struct tm){0}));
    error_set(err, ERROR_INVALID, "the certificate %s %s",
              is_early ? "is not valid before" : "expired at", text);
    return error_hint(err, "Renew it, or correct this machine's clock.");
}

static char *first_host(const X509 *cert)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(cert, NID_subject_alt_name, NULL, NULL);
    char *host = NULL;
    char address[INET6_ADDRSTRLEN] = "";
    for (int i = 0; !host && i < sk_GENERAL_NAME_num(names); i++) {
        int type;
        const ASN1_STRING *value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &type);
        if (type != GEN_DNS && type != GEN_IPADD)
            continue;
        const uint8_t *data = ASN1_STRING_get0_data(value);
        size_t size = (size_t)ASN1_STRING_length(value);
        if (type == GEN_DNS && size > 0 && data[0] != '*')
            host = mem_copy(data, size);
        else if (type == GEN_IPADD && !*address && (size == 4 || size == 16))
            inet_ntop(size == 4 ? AF_INET : AF_INET6, data, address, sizeof address);
    }
    GENERAL_NAMES_free(names);
    return host || !*address ? host : mem_strdup(address);
}

static bool use_certificates(struct tls_identity *identity, BIO *pem, struct error *err)
{
    SSL_CTX *context = identity->context;
    bool ok = true;
    bool was_asked = false;
    size_t count = 0;
    for (X509 *cert; ok && (cert = PEM_read_bio_X509(pem, NULL, refuse_passphrase, &was_asked));) {
        ok = count++ ? SSL_CTX_add1_chain_cert(context, cert) == 1
                     : SSL_CTX_use_certificate(context, cert) == 1;
        identity->has_root = X509_self_signed(cert, 0) == 1;
        X509_free(cert);
    }
    if (!ok) {
        error_set(err, ERROR_INVALID, "certificate %zu cannot be used: %s", count, last_reason());
        return error_hint(err, "Use an RSA key of at least 2,048 bits or an elliptic curve, and "
                               "a signature with SHA-256 or better.");
    }
    if (count > 0 && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
        return true;
    error_set(err, ERROR_INVALID, "certificate %zu is missing or damaged", count + 1);
    return error_hint(err, "Give a PEM file: the node's certificate, and then its chain.");
}

static bool use_key(struct tls_identity *identity, BIO *pem, struct error *err)
{
    bool is_locked = false;
    EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, refuse_passphrase, &is_locked);
    if (!key && is_locked) {
        error_set(err, ERROR_INVALID, "the key has a passphrase");
        return error_hint(err, "Write it without one: openssl pkey -in OLD -out NEW.");
    }
    if (!key) {
        error_set(err, ERROR_INVALID, "the file holds no private key");
        return error_hint(err, "Give the certificate's key, in PEM.");
    }
    bool ok = X509_check_private_key(SSL_CTX_get0_certificate(identity->context), key) == 1 &&
              SSL_CTX_use_PrivateKey(identity->context, key) == 1;
    EVP_PKEY_free(key);
    if (ok)
        return true;
    error_set(err, ERROR_INVALID, "the key does not belong to the first certificate in tls.cert");
    return error_hint(err, "Give the key that it was made for, and put the chain after it.");
}

static bool use_file(struct tls_identity *identity, const char *setting, const char *path,
                     bool (*use)(struct tls_identity *, BIO *, struct error *), struct error *err)
{
    struct buffer text = {0};
    bool ok = io_read_file(io_system(), path, PEM_BYTES_MAX, &text, err) ||
              error_wrap(err, "%s", setting);
    if (ok) {
        BIO *pem = BIO_new_mem_buf(buffer_string(&text), (int)text.size);
        ERR_clear_error();
        ok = use(identity, pem, err) || error_wrap(err, "%s \"%s\"", setting, path);
        BIO_free(pem);
    }
    OPENSSL_cleanse(text.data, text.size);
    buffer_free(&text);
    return ok;
}

static bool make_context(struct tls_identity *identity, struct error *err)
{
    SSL_CTX *context = identity->context = SSL_CTX_new(TLS_server_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, CIPHERS))
        return error_set(err, ERROR_IO, "cannot start OpenSSL: %s", last_reason());
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    /* An idle connection keeps no buffer, and the node no session: clients resume by tickets. */
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return true;
}

static bool load(struct tls_identity *identity, const char *cert_path, const char *key_path,
                 int64_t now_ms, struct error *err)
{
    TRY(make_context(identity, err));
    TRY(use_file(identity, "tls.cert", cert_path, use_certificates, err));
    TRY(use_file(identity, "tls.key", key_path, use_key, err));
    const X509 *cert = SSL_CTX_get0_certificate(identity->context);
    identity->host = first_host(cert);
    identity->expires_ms = time_ms(X509_get0_notAfter(cert));
    return check_dates(cert, now_ms, err) || error_wrap(err, "tls.cert \"%s\"", cert_path);
}

bool tls_identity_open(const char *cert_path, const char *key_path, int64_t now_ms,
                       struct tls_identity **out, struct error *err)
{
    struct tls_identity *identity = mem_zalloc(1, sizeof *identity);
    bool ok = load(identity, cert_path, key_path, now_ms, err);
    ERR_clear_error();
    if (ok)
        *out = identity;
    else
        tls_identity_close(identity);
    return ok;
}

void tls_identity_close(struct tls_identity *identity)
{
    if (!identity)
        return;
    SSL_CTX_free(identity->context);
    free(identity->host);
    free(identity);
}

void tls_identity_replace(struct tls_identity *identity, struct tls_identity *fresh)
{
    struct tls_identity old = *identity;
    *identity = *fresh;
    *fresh = old;
    tls_identity_close(fresh);
}

bool tls_identity_names(const struct tls_identity *identity, const char *host)
{
    X509 *cert = SSL_CTX_get0_certificate(identity->context);
    return X509_check_ip_asc(cert, host, 0) == 1 || X509_check_host(cert, host, 0, 0, NULL) == 1;
}

const char *tls_identity_host(const struct tls_identity *identity)
{
    return identity->host;
}

bool tls_identity_has_root(const struct tls_identity *identity)
{
    return identity->has_root;
}

int64_t tls_identity_expires_ms(const struct tls_identity *identity)
{
    return identity->expires_ms;
}

SSL_CTX *tls_identity_context(const struct tls_identity *identity)
{
    return identity->context;
}
