#include "targets/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "fuzz.h"

static void ignore_stop(void *context)
{
    (void)context;
}

struct audit *silent_audit(struct auth *auth, struct io *io)
{
    struct audit *audit = audit_open(&(struct audit_options){.auth = auth, .io = io});
    audit_stop(audit, ignore_stop, NULL);
    return audit;
}

int loopback_connect(int port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int client = socket(AF_INET, SOCK_STREAM, 0);
    /* Closing then leaves no port in TIME_WAIT. */
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    fuzz_require(connect(client, (struct sockaddr *)&address, sizeof address) == 0);
    return client;
}

void loopback_send(int client, struct bytes head, struct bytes body)
{
    struct iovec pieces[] = {{(void *)head.data, head.size}, {(void *)body.data, body.size}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = ARRAY_COUNT(pieces)};
    sendmsg(client, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

struct bytes loopback_receive(int client)
{
    static uint8_t answer[1 << 16];
    ssize_t size = recv(client, answer, sizeof answer, MSG_DONTWAIT);
    return bytes_make(answer, size > 0 ? (size_t)size : 0);
}
