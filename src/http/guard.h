/* guard.h: who may use a route. Every guard passes on a node that has no user. */
#pragma once

/* What "the path names" is its {subject}, its {namespace} with any {table} or {view}, its {topic},
 * or else its {name}. */
enum http_guard {
    GUARD_PUBLIC = 1,
    GUARD_USER,       /* any user: the handler shows only what that one may see */
    GUARD_BODY,       /* any user: the handler checks the rights on what the body names */
    GUARD_SELF,       /* the path's {user}, or an administrator of the node */
    GUARD_SEE,        /* any right on what the path names */
    GUARD_READ,       /* that right on what the path names */
    GUARD_WRITE,      /* likewise */
    GUARD_FLUSH,      /* likewise; but a job may flush what it reads */
    GUARD_READ_WRITE, /* both */
    GUARD_ADMIN,      /* likewise */
    GUARD_JOB_SEE,    /* may see the job {name} */
    GUARD_JOB_ADMIN,  /* may steer it */
    GUARD_JOB_WORKER, /* the worker that runs it */
    GUARD_ANY_WORKER, /* any of the node's workers */
    GUARD_WORKER,     /* one that acts for the node or its administrator */
    GUARD_NODE_READ,  /* read on everything */
    GUARD_NODE_ADMIN, /* admin on everything */
};
