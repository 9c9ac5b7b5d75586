"""Nodes that have users."""

import copy

from harness.node import Node


def password_of(name: str) -> str:
    return f"the password of {name}"


def _log_in(node: Node, name: str, **options: object) -> str:
    reply = node.post(f"/api/v1/users/{name}/tokens/tests", **options)
    assert reply.ok, reply.text
    return str(reply.json()["token"])


def secure(node: Node) -> Node:
    """Gives the node its first user, "admin", as whom it makes its calls from now on."""
    reply = node.request("PUT", "/api/v1/users/admin", json={"password": password_of("admin")})
    assert reply.ok, reply.text
    node.user, node.token = "admin", _log_in(node, "admin", auth=("admin", password_of("admin")))
    return node


def grant(node: Node, name: str, *grants: str, method: str = "PUT") -> None:
    """Each is a right and a scope, as "read,write web.*"."""
    for text in grants:
        reply = node.request(method, f"/api/v1/users/{name}/grants/{text.replace(' ', '/')}")
        assert reply.ok, reply.text


def revoke(node: Node, name: str, *grants: str) -> None:
    grant(node, name, *grants, method="DELETE")


def acting(node: Node, name: str = "", token: str = "") -> Node:
    """The same node, for calls with that token or with none. Start and stop it through the original."""
    other = copy.copy(node)
    other.user, other.token = name, token
    return other


def add_user(node: Node, name: str, *grants: str, has_password: bool = False) -> Node:
    """Gives the node as the new user calls it. A password is `password_of(name)`."""
    body = {"password": password_of(name)} if has_password else {}
    reply = node.request("PUT", f"/api/v1/users/{name}", json=body)
    assert reply.ok, reply.text
    grant(node, name, *grants)
    return acting(node, name, _log_in(node, name))
