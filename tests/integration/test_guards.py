"""Every route that the node serves, tried by every kind of user. A new route needs a line in NEEDS."""

import re

import requests

from harness.security import add_user, secure

USERS = {
    "nobody": [],
    "stranger": ["admin other.*", "admin web.else"],
    "reader": ["read web.*"],
    "writer": ["write web.*"],
    "editor": ["read,write web.*"],
    "keeper": ["admin web.*"],
    "watcher": ["read *"],
    "loader": ["read,write *"],
}
READERS = {"reader", "editor", "keeper", "watcher", "loader", "admin"}
WRITERS = {"writer", "editor", "keeper", "loader", "admin"}
PASSES = {
    "public": {*USERS, "admin"},
    "user": {*USERS, "admin"},
    "see namespace": READERS | WRITERS | {"stranger"},
    "see": READERS | WRITERS,
    "read": READERS,
    "write": WRITERS,
    "read,write": READERS & WRITERS,
    "admin": {"keeper", "admin"},
    "self": {"reader", "admin"},
    "read node": {"watcher", "loader", "admin"},
    "admin node": {"admin"},
    "worker": set(),  # test_secured.py has the workers pass.
}

# C is the catalog's prefix, N a namespace there, A is /api/v1, T a table there, R the registry, S a subject.
NEEDS = {
    "public": """GET /, GET /console/{file}, GET /healthz, POST A/login, POST /v1/oauth/tokens""",
    "user": """GET /v1/config, GET C/namespaces, GET A/openapi.json, GET A/guards, GET A/me, POST A/logout,
        GET A/tables, GET A/outline, GET A/dropped, GET A/node, GET A/directory, GET A/lineage,
        GET A/groups, GET A/groups/{group}, POST A/groups/{group}/reset,
        GET A/views, GET A/macros, GET A/jobs, POST A/sql, GET R, GET R/contexts,
        GET R/associations/resources/{space}/{name}, GET R/schemas, GET R/schemas/types, GET R/subjects,
        GET R/schemas/ids/{id}, GET R/schemas/ids/{id}/schema, GET R/schemas/ids/{id}/subjects,
        GET R/schemas/ids/{id}/versions, GET R/config, GET R/mode""",
    "see namespace": """HEAD N, GET N, GET N/tables, GET N/views""",
    "see": """HEAD N/tables/{table}, POST N/tables/{table}/metrics, HEAD N/views/{view}, POST A/wait,
        POST S, GET S/versions, GET S/versions/{version}, GET S/versions/{version}/schema,
        GET S/versions/{version}/referencedby, POST R/compatibility/subjects/{subject}/versions,
        POST R/compatibility/subjects/{subject}/versions/{version}, GET R/config/{subject},
        GET R/mode/{subject}""",
    "read": """GET N/tables/{table}, POST N/tables/{table}/sign, GET N/views/{view}, GET T, GET T/rescues,
        GET T/history, POST T/lookup, GET T/records, GET T/ends, GET T/batches, GET T/snapshot,
        GET T/schemas, GET T/watermark, GET T/views, GET A/views/{name}, GET A/jobs/{name},
        PUT A/routes/{name}, PUT A/checks/{name}""",
    "write": """POST C/namespaces, POST N/tables, POST N/views, POST A/tables, POST T/flush, POST T/hold,
        POST T/tags, POST T/records, POST T/loads, POST T/loads/{load}/commit, DELETE T/loads/{load},
        POST T/compact, POST A/watermarks/{source}, POST S/versions""",
    "read,write": """POST N/tables/{table}, POST C/transactions/commit, POST T/into, PUT A/views/{name},
        PUT A/pipelines/{name}""",
    "admin": """DELETE N, POST N/properties, DELETE N/tables/{table}, POST N/views/{view},
        DELETE N/views/{view}, POST C/views/rename, POST C/tables/rename, PATCH T, DELETE T, DELETE T/tags,
        POST T/erase, POST T/redrive, POST A/dropped/{topic}/undrop, DELETE A/dropped/{topic},
        POST T/rollback, DELETE A/jobs/{name}, POST A/jobs/{name}/pause, POST A/jobs/{name}/resume,
        POST A/jobs/{name}/rerun, POST A/checks/{name}/release, DELETE S, DELETE S/versions/{version},
        PUT R/config/{subject}, DELETE R/config/{subject}, PUT R/mode/{subject}, DELETE R/mode/{subject}""",
    "self": """GET A/users/{user}, POST A/users/{user}/tokens/{label},
        DELETE A/users/{user}/tokens/{label}""",
    "read node": """GET A/vitals, GET A/overview, GET /metrics""",
    "admin node": """POST N/register, POST N/register-view, POST T/adopt, DELETE A/watermarks/{source},
        GET A/stored, POST A/stored/cut, GET A/stored/bytes, GET A/stored/checksum, GET A/stored/names,
        POST A/macros, DELETE A/macros/{name}, PUT A/cdc/{name}, GET A/cdc/{name}/tables,
        POST A/cdc/{name}/tables/{topic}/reload, POST A/cdc/{name}/tables/{topic}/repair,
        POST A/cdc/{name}/verify, GET A/cdc/{name}/progress, PUT A/mirrors/{name},
        POST A/mirrors/{name}/promote, GET A/mirrors/{name}/topics, GET A/mirrors/{name}/topics/{source},
        GET A/mirrors/{name}/backlogged, PUT R/config, DELETE R/config, PUT R/mode, DELETE R/mode,
        GET A/users, PUT A/users/{user}, DELETE A/users/{user}, PUT A/users/{user}/password,
        PUT A/users/{user}/grants/{right}/{on}, DELETE A/users/{user}/grants/{right}/{on}""",
    "worker": """POST T/rewrites, POST T/lull, POST T/tidyings, GET A/schemas/{id},
        POST T/redactions, GET T/journal, POST T/scrubs, POST T/redrive/sessions, POST T/redrive/shipments,
        POST A/cdc/{name}/sessions, DELETE A/cdc/{name}/sessions, POST A/cdc/{name}/shipments,
        POST A/cdc/{name}/status, PATCH A/mirrors/{name}/topics/{source}, POST A/mirrors/{name}/shipments,
        POST A/mirrors/{name}/positions, POST A/mirrors/{name}/status, POST A/flows/{name}/sessions,
        POST A/flows/{name}/shipments, POST A/flows/{name}/targets, POST A/flows/{name}/status""",
}
PREFIXES = {
    "C": "/v1/{prefix}",
    "N": "/v1/{prefix}/namespaces/{namespace}",
    "A": "/api/v1",
    "T": "/api/v1/tables/{topic}",
    "R": "/registry",
    "S": "/registry/subjects/{subject}",
}

# Each names what the rights are needed on, and is otherwise refused at little cost.
GONE = {"namespace": ["web"], "name": "gone"}
BODIES = {
    "POST C/namespaces": {"namespace": ["web"]},
    "POST N/tables": {"name": "gone"},
    "POST N/views": {"name": "gone"},
    "POST C/views/rename": {"source": GONE, "destination": GONE},
    "POST C/tables/rename": {"source": GONE, "destination": GONE},
    "POST C/transactions/commit": {"table-changes": [{"identifier": GONE}]},
    "POST A/tables": {"name": "web.t"},
    "POST A/wait": {"tables": ["web.t"], "until": "2020-01-01"},
    "POST A/watermarks/{source}": {"left": ["web.t"]},
    "PUT A/pipelines/{name}": {"from": "web.none", "into": "web.out", "sql": "?"},
    "PUT A/routes/{name}": {"from": "web.none", "to": "?"},
    "PUT A/checks/{name}": {"on": "web.none", "sql": "?"},
}


def spelt(short):
    method, path = short.split()
    return method, PREFIXES.get(path[0], path[0]) + path[1:]


def routes_by_need():
    return {spelt(short): need for need, text in NEEDS.items() for short in text.split(",")}


def filled(method, pattern, need):
    """Reads go to a table that is there, and changes to one that is not."""
    table = "t" if method in ("GET", "HEAD") else "gone"
    values = {"prefix": "lake", "namespace": "web", "table": table, "view": table, "topic": f"web.{table}"}
    values |= {"name": f"web.{table}", "subject": f"web.{table}-value"}
    values |= {"user": "reader" if need == "self" else "ghost"}
    return re.sub(r"{(\w+)}", lambda found: values.get(found[1], "1"), pattern)


def test_every_route_lets_in_just_those_whom_it_should(node):
    secure(node).run("create", "web.t")
    tokens = {name: add_user(node, name, *grants).token for name, grants in USERS.items()}
    tokens["admin"] = node.token
    served = {
        (route["method"], route["path"]): route["guard"]
        for route in node.get("/api/v1/guards").json()["routes"]
    }
    needs = routes_by_need()
    assert sorted(served) == sorted(needs), "NEEDS must list each route"
    bodies = {spelt(short): body for short, body in BODIES.items()}
    ended = add_user(node, "ended", "admin *").token
    assert node.request("DELETE", "/api/v1/users/ended").ok
    wrong = {"none": "", "made up": f"Bearer tarn_{'0' * 64}", "forged worker": f"Bearer tarnw_02{'0' * 80}"}
    wrong |= {"dropped": f"Bearer {ended}", "garbled": "Basic !"}

    faults = []
    with requests.Session() as session:
        session.trust_env = False

        def ask(route, authorization):
            url = node.url + filled(*route, needs[route])
            body = bodies.get(route, {}) if route[0] in ("POST", "PUT", "PATCH") else None
            headers = {"Authorization": authorization} if authorization else {}
            return session.request(route[0], url, json=body, headers=headers, timeout=30)

        for route, need in needs.items():
            assert (served[route] == "public") == (need == "public"), route
            for kind, authorization in wrong.items():
                reply = ask(route, authorization)
                if (reply.status_code == 401) == (need == "public"):
                    faults.append((*route, kind, reply.status_code))
            for name, token in tokens.items():
                reply = ask(route, f"Bearer {token}")
                status = 400 if "signs no requests" in reply.text else reply.status_code
                is_right = (
                    status not in (401, 403) and status < 500 if name in PASSES[need] else status == 403
                )
                if not is_right:
                    faults.append((*route, name, status, reply.text[:200]))
    assert not faults, "\n".join(map(str, faults))
